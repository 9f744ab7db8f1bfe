import pytest

import difftool as dt
from difftool.backends.cpu.backend import CpuBackend
from difftool.jit._running.code import Code
from tests.jit.forms import assert_like_eager, keep_small_subgraphs, tensors

BIG = (130, 256)


def gelu(x):
    return 0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh())


@pytest.fixture
def formulas(monkeypatch):
    """Each formula that the backend is given, with its spare buffer."""
    seen, evaluate = [], CpuBackend.evaluate

    def spy(self, formula, operands, spare=None):
        seen.append((formula, spare))
        return evaluate(self, formula, operands, spare)

    monkeypatch.setattr(CpuBackend, "evaluate", spy)
    return seen


def fresh(function, *args):
    """A script whose groups look up the backend's methods only now."""
    compiled = dt.jit.script(function)
    compiled.graph_for(*args)
    return compiled


def test_a_chain_is_one_kernel_each_way_and_saves_only_its_input(formulas):
    (x,) = tensors(BIG, dtype=dt.float32)
    compiled = fresh(gelu, x)
    (subgraph,) = compiled.graph_for(x).subgraphs
    formulas.clear()
    result = compiled(x)
    result.backward(dt.ones_like(x))
    assert [formula.text for formula, _ in formulas] == [kernel.payload.text for kernel in subgraph.kernels]
    assert len(formulas) == 2 and [value.name for value in subgraph.saved] == ["x"]
    assert_like_eager(gelu, x, compiled=compiled, tolerance=1e-4, order=1)


def test_a_small_group_with_a_kernel_is_not_inlined():
    function = dt.jit.script(lambda x: (x * x).tanh())
    assert [subgraph.ops for subgraph in function.graph_for(*tensors(BIG)).subgraphs] == [["mul", "tanh"]]
    assert function.graph_for(*tensors((3, 3))).subgraphs == []


def test_inference_is_fused_too():
    (group,) = dt.jit.script(gelu).graph_for(*tensors(BIG, grad=False)).groups
    assert len(group.kernels) == 1 and group.backward is None


@pytest.mark.parametrize("used", [None, {0}, {1}])
@pytest.mark.parametrize("shapes", [(BIG, (256,), ()), (BIG, (130, 1), (1, 256)), ((1, 256), BIG, (1, 1))])
def test_broadcasting_and_several_results(shapes, used):
    def function(x, y, z, scale):
        a = (x * z).tanh() * scale
        return dt.where(a > y, a + y, a * y), a

    assert_like_eager(function, *tensors(*shapes), 0.3, used=used)


@keep_small_subgraphs()
def test_a_kernel_between_other_ops_overwrites_only_what_is_dead(formulas):
    def function(x, w):
        kept = x @ w
        return (x @ w.t()).exp().sum(1), ((kept + 1) * 2).sum(0), kept

    args = tensors(BIG, (256, 256), grad=False)
    args[1] = args[1] / 100
    compiled = fresh(function, *args)
    formulas.clear()
    compiled(*args)
    assert sorted(spare is not None for _, spare in formulas) == [False, True]
    formulas.clear()
    with dt.memory.reuse(False):
        compiled(*args)
    assert [spare for _, spare in formulas] == [None, None]
    assert_like_eager(function, *args, compiled=compiled)
    assert_like_eager(function, *[each.requires_grad_() for each in args], compiled=compiled)


def test_an_input_that_the_program_overwrites_is_saved_as_a_copy():
    def function(x):
        y = (x + 1).exp()
        x.add_(1)
        return y

    assert_like_eager(function, *tensors(BIG))


def test_bad_shapes_give_the_error_of_eager_mode():
    compiled = dt.jit.script(lambda x, w: (x @ w).tanh() * 2)
    compiled(*tensors((300, 256), (256, 128), dtype=dt.float32))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        compiled(*tensors((300, 256), (255, 130), dtype=dt.float32))


def test_no_name_or_text_of_the_users_reaches_generated_code(monkeypatch):
    def secret_function(secret_x, *, secret_option="secret text"):
        secret_y = (secret_x * 2).tanh()
        return {"secret key": secret_y.sum(dim=0) if secret_x.sum() > 0 else secret_y, "secret": secret_option + "!"}

    texts, finish = [], Code.finish
    monkeypatch.setattr(Code, "finish", lambda self: texts.extend(self.lines) or finish(self))
    compiled = dt.jit.script(secret_function)
    for shape in (BIG, (2, 2)):
        (x,) = tensors(shape)
        with keep_small_subgraphs():
            compiled(x)["secret key"].sum().backward()
            texts += [kernel.payload.text for group in compiled.graph_for(x).groups for kernel in group.kernels]
    assert any("tanh" in text for text in texts)
    assert not any("secret" in text for text in texts)
