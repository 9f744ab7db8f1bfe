import threading

import pytest

import difftool as dt


def leaf(*values):
    return dt.tensor(values or (1.0, -2.0), requires_grad=True)


def test_gradients_accumulate_in_place():
    x = leaf()
    (x * x).sum().backward()
    held = x.grad
    (x * 3).sum().backward()
    assert held is x.grad and held.tolist() == [5, -1]


def test_a_shared_intermediate_runs_once_after_all_its_consumers():
    x, calls = leaf(), []
    h = x * 2
    h.register_hook(lambda grad: calls.append(grad.tolist()))
    (h + h * 3 + (h + 1 + 1) * 5).sum().backward()
    assert calls == [[9, 9]] and x.grad.tolist() == [18, 18]


def test_any_order():
    x = y = dt.tensor(2.0, requires_grad=True)
    y, found = x**5, []
    for _ in range(6):
        (y,) = dt.autograd.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [80, 160, 240, 240, 120, 0]


def test_backward_with_create_graph_leaves_a_differentiable_grad():
    x = leaf()
    (x * x * x).sum().backward(create_graph=True)
    first, x.grad = x.grad, None
    first.sum().backward()
    assert x.grad.tolist() == [6, -12]


def test_inputs_limits_the_walk_and_the_deposits():
    a, b, calls = leaf(), leaf(), []
    h, other = a * 2, b.exp()
    other.register_hook(calls.append)
    (h * h + other).sum().backward(inputs=[h])
    assert (h.grad.tolist(), a.grad, b.grad, calls) == ([4, -8], None, None, [])


def test_unused_inputs():
    a, b = leaf(), leaf()
    with pytest.raises(RuntimeError, match="allow_unused"):
        dt.autograd.grad(a.sum(), [a, b])
    assert dt.autograd.grad(a.sum(), [a, b], allow_unused=True)[1] is None
    assert dt.autograd.grad(a.sum(), [a, b], materialize_grads=True)[1].tolist() == [0, 0]


def test_a_leaf_as_root():
    x = dt.tensor(3.0, requires_grad=True)
    x.backward()
    assert x.grad.item() == dt.autograd.grad(x, x)[0].item() == 1


def test_hooks_replace_gradients_in_order_and_can_be_removed():
    x = leaf()
    x.register_hook(lambda grad: grad + 1)
    handle = x.register_hook(lambda grad: grad * 10)
    assert dt.autograd.grad(x.sum(), x)[0].tolist() == [20, 20]
    handle.remove()
    assert dt.autograd.grad(x.sum(), x)[0].tolist() == [2, 2]


def test_a_hook_that_overwrites_its_gradient_disturbs_no_other():
    a, b, seed = leaf(), leaf(), dt.ones(2)
    h = a * 1
    h.register_hook(lambda grad: grad.mul_(5))
    (h + b).backward(seed)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([5, 5], [1, 1], [1, 1])


def test_retain_grad_follows_an_in_place_op():
    h = leaf() * 1
    h.retain_grad()
    h.mul_(3)
    (h * 2).sum().backward()
    assert h.grad.tolist() == [2, 2]


def test_freezing_counts_as_it_stood_in_the_forward_pass():
    x, w = leaf(), leaf().requires_grad_(False)
    loss = (x * w).sum()
    w.requires_grad_()
    loss.backward()
    assert w.grad is None and x.grad.tolist() == [1, -2]


def test_next_functions():
    x = leaf()
    y = (x * 2).unbind()[1] + dt.tensor(1.0)
    (pieces, index), constant = y.grad_fn.next_functions
    assert (pieces.name(), index, constant) == ("unbind", 1, (None, 0))
    assert pieces.next_functions[0][0].next_functions[0][0].variable is x


def test_a_scalar_node_keeps_the_numbers_of_its_time():
    w = dt.tensor(3.0, requires_grad=True)
    h = w * w
    (h * 2).backward()
    with dt.no_grad():
        w -= 1
    assert (h.grad_fn.value, h.grad_fn.grad, h.grad_fn.numbers) == (9, 2, {0: 3, 1: 3})


def test_gradients_as_a_value():
    a, b = leaf(), leaf()
    left, right = dt.gradients((a + 2 * b).sum()), dt.gradients((3 * a).sum())
    total = left + right
    assert (total.get(a).tolist(), total.get(b).tolist(), len(total), a.grad) == ([4, 4], [2, 2], 2, None)
    total.register(a, dt.zeros(2))
    assert total.remove(a).tolist() == [0, 0] and total.remove(a) is None and left.get(a).tolist() == [1, 1]
    assert total.to("cpu:1").get(b).device == dt.device("cpu:1")


def freed_graph(x):
    loss = x.exp().sum()
    dt.gradients(loss)
    loss.backward()


def overwritten(x):
    h = x.exp()
    h += 1
    (h + x).sum().backward()


def failing_hook(x):
    h = x * 2
    h.register_hook(lambda grad: grad[:1])
    (h + x).sum().backward()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x + dt.ones(3), RuntimeError, r"add: shapes \(2,\) and \(3,\).*unsqueeze"),
        (lambda x: x @ dt.ones(3, 2), RuntimeError, r"matmul: .*3"),
        (lambda x: x * "2", TypeError, r"mul: .*not str"),
        (lambda x: x + dt.ones(2, device="cpu:1"), RuntimeError, r"add: .*cpu and cpu:1.*\.to\('cpu'\)"),
        (lambda x: (x * 2).backward(), RuntimeError, r"backward: .*scalar outputs.*\.sum\(\)"),
        (lambda x: (x * 2).backward(dt.ones(3)), RuntimeError, r"backward: mismatch in shape"),
        (lambda x: x.argmax().backward(), RuntimeError, r"backward: .*only floats"),
        (lambda x: x.detach().sum().backward(), RuntimeError, r"backward: .*requires_grad=True"),
        (lambda x: dt.tensor([1, 2], requires_grad=True), RuntimeError, r"requires_grad: .*int64.*\.float\(\)"),
        (lambda x: x.add_(1), RuntimeError, r"add_: a leaf.*no_grad"),
        (freed_graph, RuntimeError, r"backward: .*second time.*retain_graph"),
        (overwritten, RuntimeError, r"exp saved it at .*x\.exp\(\).*add_ overwrote it at .*h \+= 1"),
        (failing_hook, RuntimeError, r"backward: a hook.*keep the shape"),
    ],
)
def test_errors_name_the_op_the_line_and_the_remedy_and_change_nothing(mistake, error, words):
    x = leaf()
    x.grad = dt.ones(2)
    with pytest.raises(error, match=f"(?s){words}") as caught:
        mistake(x)
    assert "at test_backward.py, line" in str(caught.value)
    assert (x.tolist(), x.grad.tolist()) == ([1, -2], [1, 1])


def test_modes_survive_an_interrupt_in_backward():
    def interrupt(grad):
        raise KeyboardInterrupt

    h = leaf() * 2
    h.register_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        h.sum().backward()
    assert (h * 2).requires_grad


def test_modes_are_per_thread():
    seen = []
    with dt.no_grad():
        thread = threading.Thread(target=lambda: seen.append(dt.is_grad_enabled()))
        thread.start()
        thread.join()
        assert seen == [True] and not dt.is_grad_enabled()


def test_a_decorated_generator_does_not_leak_its_mode():
    @dt.no_grad
    def modes():
        yield dt.is_grad_enabled()
        yield dt.is_grad_enabled()

    assert [(inside, dt.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_set_grad_enabled_as_call_block_and_decorator():
    with dt.set_grad_enabled(False):
        assert not dt.is_grad_enabled()
    quiet = dt.set_grad_enabled(False)(dt.is_grad_enabled)
    assert dt.is_grad_enabled() and not quiet()
    with dt.enable_grad():
        dt.set_grad_enabled(False)
        assert not dt.is_grad_enabled()
    assert dt.is_grad_enabled()


def test_half_precision_derivatives_do_not_overflow_on_the_way():
    x = dt.tensor([300.0], dtype=dt.float16, requires_grad=True)
    (x.atan() * 1000).backward()
    assert x.grad.dtype is dt.float16 and x.grad.item() == pytest.approx(1000 / 90001, rel=1e-3)
