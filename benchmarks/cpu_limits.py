"""How far the CPU kernels are from this machine's limits, and how much of their speed is buffer reuse.

    python benchmarks/cpu_limits.py [--size full] [--repeats 9]

The limits are measured in the same run: streaming through an array far larger than the caches, and BLAS on a large
square product. A phase's limit is the traffic or arithmetic that its ops cannot avoid, at those rates.
"""

import argparse
import statistics
import time

import numpy as np

import difftool as dt
from difftool.bench._workloads import PROGRAMS, SIZES

PHASES = ("inference", "forward", "backward")

# For each phase: how many arrays of the input's size are read, and how many are written. The loss is included.
TRAFFIC = {
    "sum": [(1, 0), (1, 0), (0, 1)],
    "softmax": [(1, 1), (2, 1), (1, 1)],
    "batchnorm2d": [(1, 1), (3, 2), (3, 2)],
}
PRODUCTS = [(128, 784, 256), (1024, 128, 512), (600, 96, 288), (512, 512, 512), (2048, 2048, 2048)]


def seconds(call, repeats):
    time.sleep(0.2)  # For the other thread pool to stop spinning.
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race_products(repeats):
    """Prints ours against BLAS for the three products of a dense layer. Gives BLAS's best multiplications a second."""
    best = 0.0
    for rows, depth, columns in PRODUCTS:
        x, w, grad = dt.randn(rows, depth), dt.randn(columns, depth), dt.randn(rows, columns)
        cells = []
        for name, a, b in [("x @ w.T", x, w.T), ("grad @ w", grad, w), ("grad.T @ x", grad.T, x)]:
            left, right, out = a.numpy(), b.numpy(), np.empty((len(a), b.shape[1]), np.float32)
            blas = seconds(lambda left=left, right=right, out=out: np.matmul(left, right, out), repeats)
            cells.append(f"{name} {blas / seconds(lambda a=a, b=b: a @ b, repeats):.2f}")
            best = max(best, rows * depth * columns / blas)
        print(f"{(rows, depth, columns)!s:20} speed against BLAS: {', '.join(cells)}")
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()

    rate = race_products(args.repeats)
    source, target = dt.ones(2**26), dt.ones(2**26)
    read = seconds(source.sum, args.repeats) / source.numel()
    write = seconds(lambda: target.fill_(2), args.repeats) / source.numel()
    copy = seconds(lambda: target.copy_(source), args.repeats) / source.numel()
    print(
        f"read {4e-9 / read:.1f}, fill {4e-9 / write:.1f}, copy {4e-9 / copy:.1f} GB/s; BLAS {2e-9 * rate:.0f} GFLOP/s"
    )

    for name in (*TRAFFIC, "conv2d"):
        program = PROGRAMS[name](dt, "cpu", SIZES[args.size])
        if name in TRAFFIC:
            each = [min(r, w) * copy + max(r - w, 0) * read + max(w - r, 0) * write for r, w in TRAFFIC[name]]
            limits = [program.input.numel() * cost for cost in each]
        else:  # By the plain sum, which Winograd's method can beat.
            products = program.function(program.input).numel() * program.module.weight[0].numel()
            limits = [count * products / rate for count in (1, 1, 2)]
        reused, fresh = (
            dt.bench.suite(name, size=args.size, reuse=reuse, pytorch=False, repeats=args.repeats)[name]
            for reuse in (True, False)
        )
        for phase, limit in zip(PHASES, limits):
            ours, without = getattr(reused, phase).median, getattr(fresh, phase).median
            print(f"{name:12} {phase:10} {ours * 1e3:8.2f} ms, {ours / limit:.2f} of the limit;", end=" ")
            print(f"without reuse {without / ours:.2f} times as long")


if __name__ == "__main__":
    main()
