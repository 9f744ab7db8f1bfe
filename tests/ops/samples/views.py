import numpy as np

import difftool as dt
from tests.harness import Sample, normal


def write_through_views(x, y):
    table = x * 2
    earlier = table.T[1]
    table[0].mul_(y)
    table[1, 1:] = 7.0
    return table, earlier


SAMPLES = [
    Sample("views", lambda x: x.T.reshape(2, 3).unsqueeze(0).expand(2, 2, 3).flatten(1), normal(2, 3)),
    Sample("index", lambda x, i: (x[1], x[:, 1:], x[i]), normal(3, 3), np.array([2, 0, 2])),
    Sample("stack", lambda x, y: dt.stack([x, y, x], 1), normal(2, 3), normal(2, 3, seed=1)),
    Sample("unbind", lambda x: (x.unbind(1)[2], x.unbind(0)[0] * x.unbind(0)[1]), normal(2, 3)),
    Sample("write", write_through_views, normal(2, 3), normal(3)),
    Sample("clone", lambda x: x.clone(), normal(2)),
]
