"""Compiled code beside eager mode, in one run: an LSTM cell on tiny tensors, and a fused chain on a large one.

    python benchmarks/jit.py

The first call includes capture, planning and, for the chain, compiling its two kernels or reading them from the cache.
"""

import statistics
import time

import difftool as dt

ROUNDS = 40


def lstm_cell(x, h, c, w_ih, w_hh, b_ih, b_hh):
    gates = x @ w_ih.t() + h @ w_hh.t() + b_ih + b_hh
    admit, forget, candidate, show = gates.chunk(4, 1)
    c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * c.tanh(), c


def gelu(x):
    return 0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh())


def sequence(step):
    """The sum of the last hidden state, after 50 steps."""
    xs, state = dt.randn(50, 4, 8).unbind(), (dt.zeros(4, 16), dt.zeros(4, 16))

    def loss(function):
        h, c = state
        for x in xs:
            h, c = step(function, x, h, c)
        return h.sum()

    return loss


def phases(loss, function):
    """Seconds for inference, forward and backward."""
    start = time.perf_counter()
    with dt.no_grad():
        loss(function)
    inferred = time.perf_counter()
    result = loss(function)
    forward = time.perf_counter()
    dt.gradients(result)
    return inferred - start, forward - inferred, time.perf_counter() - forward


def compare(title, eager, capture, loss):
    start = time.perf_counter()
    compiled = capture(eager)
    dt.gradients(loss(compiled))
    first = time.perf_counter() - start
    rounds = [[phases(loss, function) for function in (eager, compiled)] for _ in range(ROUNDS)]
    slow, fast = ([statistics.median(each) for each in zip(*side)] for side in zip(*rounds))
    print(f"{title}: first call {first * 1e3:.0f} ms")
    names = ("inference", "forward", "backward", "training")
    for name, a, b in zip(names, [*slow, sum(slow[1:])], [*fast, sum(fast[1:])]):
        print(f"  {name:<10} eager {a * 1e3:8.2f} ms   compiled {b * 1e3:8.2f} ms   {a / b:5.2f} times as fast")


def main():
    dt.manual_seed(0)
    cell = dt.nn.LSTMCell(8, 16)
    weights = list(cell.parameters())
    example = (dt.zeros(4, 8), dt.zeros(4, 16), dt.zeros(4, 16), *weights)
    by_hand = sequence(lambda function, x, h, c: function(x, h, c, *weights))
    compare("LSTM cell, scripted", lstm_cell, dt.jit.script, by_hand)
    compare("LSTM cell, traced", lstm_cell, lambda function: dt.jit.trace(function, example), by_hand)
    compare("nn.LSTMCell, scripted", cell, dt.jit.script, sequence(lambda module, x, h, c: module(x, (h, c))))
    x = dt.randn(32, 512, 1024, requires_grad=True)
    compare("GELU chain, scripted", gelu, dt.jit.script, lambda function: function(x).sum())


if __name__ == "__main__":
    main()
