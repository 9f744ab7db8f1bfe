import difftool as dt
from tests.harness import Sample, normal, uniform


def from_nothing(x):
    like = {"dtype": x.dtype, "device": x.device}
    constants = [dt.zeros(2, **like), dt.ones(2, **like), dt.empty(2, **like), dt.full((2,), 3, **like)]
    ranges = [dt.eye(2, 3, **like), dt.arange(3, **like), dt.linspace(0, 1, 3, **like), dt.logspace(0, 1, 3, **like)]
    return constants + ranges


def random(x):
    like, device = {"dtype": x.dtype, "device": x.device}, x.device
    integers = [dt.randint(5, (3,), device=device), dt.randperm(4, device=device)]
    return [dt.rand(2, **like), dt.randn(2, **like), dt.rand_like(x), dt.randn_like(x), *integers]


SAMPLES = [
    Sample("from nothing", from_nothing, normal(), order=0),
    Sample(
        "like", lambda x: (dt.zeros_like(x), dt.ones_like(x), dt.empty_like(x), dt.full_like(x, 2)), normal(2), order=0
    ),
    Sample("random", random, normal(2), order=0),
    Sample("multinomial", lambda p: (p.multinomial(2), p[0].multinomial(5, True)), uniform(0, 1, 2, 3), order=0),
    Sample("bernoulli", dt.bernoulli, uniform(0.1, 0.9, 5)),
    # A draw counts as a constant, which finite differences would contradict.
    Sample("normal", dt.normal, normal(2, 3), uniform(1, 2, 3), order=0),
]
