"""How time grows at ten times the elements or nodes, for sizes past the caches. Each figure is forward plus backward.

python benchmarks/scaling.py
"""

import statistics
import time

import difftool as dt


def on_rows(function):
    def prepare(rows):
        x = dt.randn(rows, 1000, requires_grad=True)
        return lambda: dt.gradients(function(x).sum())

    return prepare


def chain(nodes):
    w = dt.tensor(0.3, requires_grad=True)

    def run():
        y = w
        for _ in range(nodes // 3):
            y = (y * w + 0.5).tanh()
        y.backward()

    return run


CASES = {
    "sum": (on_rows(lambda x: x), 12_000),
    "tanh": (on_rows(dt.tanh), 12_000),
    "softmax": (on_rows(lambda x: x.softmax(1)), 12_000),
    "layer_norm": (on_rows(lambda x: dt.nn.functional.layer_norm(x, [1000])), 12_000),
    "0-d chain": (chain, 60_000),
}


def seconds(run, repeats=3):
    run()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    for name, (prepare, size) in CASES.items():
        small, large = seconds(prepare(size)), seconds(prepare(10 * size))
        print(f"{name:12}{small * 1e3:8.1f} ms {large * 1e3:8.1f} ms  {large / small:5.1f} times", flush=True)
