"""Random programs with views, writes, branches, loops and unused results, in eager and in every compiled form."""

import itertools
import linecache
import warnings

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import difftool as dt
from difftool.jit import _program, _stand_ins
from tests.jit.forms import assert_same, keep_small_subgraphs, outcome, reloaded, tensors

# Every variable has the shape (2, 2).
ASSIGNMENTS = [
    *("{a} * {b}", "{a} + {b}", "{a} - 2 * {b}", "{a}.tanh()", "{a}.sin() * {b}", "({a} * {b}).sigmoid()"),
    *("{a} @ {b} / 4", "{a}.t()", "{a}.view(2, 2)", "{a}[:, :]", "{a}.clone()", "{a}.detach()", "{a}"),
    *("{a}.sum(0) * {b}", "{a}[0] + {b}", "dt.where({a} > {b}, {a}, {b} * 2)", "dt.cat([{a}[1:], {b}[:1]])"),
    *(
        "{a} + dt.rand_like({b})",
        "dt.ones(2, 2, dtype=dt.float64) * 2",
        "{a}.softmax(1)",
        "{a}.reshape(4).reshape(2, 2)",
    ),
]
STATEMENTS = [
    *(f"{{target}} = {each}" for each in ASSIGNMENTS),
    *("{a}.add_({b} * 1)", "{a}[0] = {b}[1] * 2", "{a}[:, 1].mul_(0.5)", "{a} += 1"),
    "top, _ = {a}.chunk(2); {target} = top * {b}",
]
NAMES = st.sampled_from("xyzuv")
_numbers = itertools.count()


@st.composite
def statements(draw, depth=0):
    lines = []
    for _ in range(draw(st.integers(1 if depth else 4, 3 if depth else 9))):
        names = {name: draw(NAMES) for name in ("target", "a", "b")}
        header = draw(st.sampled_from([None] * 9 + ["if {a}.sum() > 0:", "for _ in range(2):"])) if depth < 2 else None
        if header is None:
            lines.append(draw(st.sampled_from(STATEMENTS)).format(**names))
        else:
            exits = ["return x, {a}, {b}", *["break", "continue"] * header.startswith("for")]
            body = draw(statements(depth + 1))
            if exit := draw(st.sampled_from([None] * 3 + exits)):
                body.insert(draw(st.sampled_from([0, len(body)])), f"if {{b}}[0, 0] > 0: {exit}".format(**names))
            lines += [header.format(**names), *("    " + line for line in body)]
    return lines


def define(lines, results):
    """As a notebook does it: the source is in `linecache` only."""
    body = ["u, v = x * y, z + 1", *lines, f"return {', '.join(results)}"]
    source, name = "def program(x, y, z):\n" + "".join(f"    {line}\n" for line in body), f"<program {next(_numbers)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = {"dt": dt}
    exec(compile(source, name, "exec"), scope)
    return scope["program"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(
    statements(),
    st.lists(NAMES, min_size=3, max_size=3),
    st.sampled_from([None, {0}, {1, 2}]),
    st.tuples(*[st.booleans()] * 4),
)
def test_every_form_agrees_with_eager_mode(lines, results, used, flags):
    function, (keep, fuse, *tracked) = define(lines, results), flags
    args = [each.requires_grad_(flag) for each, flag in zip(tensors(*[(2, 2)] * 3), [True, *tracked])]
    try:
        want = outcome(function, args, used=used)
    except RuntimeError:  # Such as a write to a saved value.
        assume(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "trace: a tensor's data", dt.jit.TracerWarning)
        dt.manual_seed(7)
        traced = dt.jit.trace(function, args)
    scripted = dt.jit.script(function)
    with keep_small_subgraphs(keep), pytest.MonkeyPatch.context() as patch:
        for module in (_program, _stand_ins) if fuse else ():
            patch.setattr(module, "LARGE", 1)
        for program in (traced, scripted, reloaded(traced), reloaded(scripted)):
            assert_same(outcome(program, args, used=used), want)
