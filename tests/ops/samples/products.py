import math

import numpy as np

import difftool as dt
from tests.harness import Sample, normal

MATRICES = normal(2, 3, 3) + 3 * np.eye(3)
RANK_TWO = np.array([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, -1.0]])


def cholesky(x):
    positive_definite = x @ x.mT
    return dt.linalg.cholesky(positive_definite), dt.linalg.cholesky(positive_definite, upper=True)


def solve(a, b, v):
    return dt.linalg.solve(a, b), dt.linalg.solve(a, v), dt.linalg.solve(a, b.T, left=False)


def matrix_norms(x):
    return [dt.linalg.norm(x, ord, (-2, -1)) for ord in ("fro", "nuc", 1, -1, 2, -2, math.inf)]


def cdist(a, b):
    return dt.cdist(a, b), dt.cdist(a, b, 3), dt.cdist(a, b, compute_mode="use_mm_for_euclid_dist")


SAMPLES = [
    Sample("matmul", lambda a, b, v: (a @ b, a @ v, v @ b, v @ v), normal(2, 4, 3), normal(3, 2), normal(3)),
    Sample(
        "matmul batches", lambda a, b, v: (a @ b, v @ b, a[0, 0] @ b), normal(2, 1, 2, 3), normal(4, 3, 2), normal(3)
    ),
    Sample("mm", dt.mm, normal(2, 3), normal(3, 4)),
    Sample("bmm", dt.bmm, normal(2, 2, 3), normal(2, 3, 4)),
    Sample("mv", dt.mv, normal(2, 3), normal(3)),
    Sample("dot", dt.dot, normal(3), normal(3, seed=1)),
    Sample("outer", dt.outer, normal(2), normal(3)),
    Sample("addmm", lambda c, a, b: dt.addmm(c, a, b, beta=0.5, alpha=-2), normal(4), normal(2, 3), normal(3, 4)),
    Sample("trace", dt.trace, normal(3, 4)),
    Sample("einsum", lambda a, b, c: dt.einsum("...ii,...ij,k->k...j", a, b, c), MATRICES, normal(1, 3, 2), normal(2)),
    Sample("tensordot", lambda a, b: dt.tensordot(a, b, ([0, 2], [1, 0])), normal(2, 3, 4), normal(4, 2, 2)),
    Sample("cdist", cdist, normal(2, 3, 2), normal(4, 2)),
    Sample("inverse", lambda a: (dt.linalg.inv(a), a[0].inverse()), MATRICES),
    Sample("det", lambda a: (a.det(), *dt.linalg.slogdet(-a)), MATRICES),
    Sample("det of a singular matrix", dt.det, np.stack([RANK_TWO, np.ones((3, 3)), np.eye(3)]), order=1),
    Sample("solve", solve, MATRICES, normal(3, 4), normal(3)),
    Sample("cholesky", cholesky, MATRICES),
    *(Sample(f"matrix norms {shape}", matrix_norms, normal(*shape)) for shape in [(2, 3, 3), (4, 2), (2, 4)]),
]
