"""What watching costs: training a 256-wide MLP at batch 128, plain and under each observer.

Rounds of the variants alternate, so that a change in the machine's load falls on them all alike. A round of a live
view lasts long enough to include its redraws. The exit status is 1 if a ratio misses its goal.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing

import difftool as dt
from difftool import nn

GOALS = {"record": 2.0, "watch": 1.25, "gradient_flow": 1.25}


def make_training() -> tuple[nn.Module, Callable[[], None]]:
    dt.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, 10),
    )
    optimizer = dt.optim.SGD(model.parameters(), lr=0.01)
    x, y = dt.randn(128, 256), dt.randint(0, 10, (128,))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return model, step


def seconds_per_step(variant: str, duration: float) -> float:
    model, step = make_training()

    def recorded_step() -> None:  # A recording of its own, so that naming and setting up are counted in each step.
        with dt.record():
            step()

    def run(one_step: Callable[[], None]) -> float:
        count, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < duration:
            one_step()
            count += 1
        return elapsed / count

    if variant in ("plain", "record"):
        return run(step if variant == "plain" else recorded_step)
    with closing(dt.watch() if variant == "watch" else dt.gradient_flow(model)):
        return run(step)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"any of {', '.join(GOALS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4.0, help="the length of a round")
    options = parser.parse_args()
    if unknown := set(options.variants) - set(GOALS):
        parser.error(f"there is no variant {min(unknown)!r}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")

    times: dict[str, list[float]] = {variant: [] for variant in ["plain", *(options.variants or GOALS)]}
    for variant in times:
        seconds_per_step(variant, min(options.seconds, 0.5))  # Loads kernels, fonts and Graphviz.
    for _ in range(options.rounds):
        for variant, samples in times.items():
            samples.append(seconds_per_step(variant, options.seconds))

    plain = statistics.median(times.pop("plain"))
    print(f"{'':14} {'ms a step':>9} {'ratio':>6} {'goal':>6}\n{'plain':14} {plain * 1e3:9.2f}")
    missed = False
    for variant, samples in times.items():
        ratio = statistics.median(samples) / plain
        missed |= ratio > GOALS[variant]
        note = "  missed" if ratio > GOALS[variant] else ""
        print(f"{variant:14} {ratio * plain * 1e3:9.2f} {ratio:6.2f} {GOALS[variant]:6.2f}{note}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
