"""Samples a second on two one-thread ranks, against one rank and against PyTorch's DDP over gloo.

    python benchmarks/distributed.py [--rounds 3] [--steps 8]

The whole batch is the same size in every case, so two ranks take half each. The cases take turns, round after
round, and each figure is the median step of all its rounds. A step lasts until the slower rank has finished it.
"""

import argparse
import contextlib
import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

WARM_UP = 2


def mlp(nn):
    layers = [part for _ in range(4) for part in (nn.Linear(1024, 1024), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(1024, 10)), (2048, 1024)


def cnn(nn):
    layers = []
    for inputs, outputs in [(3, 64), (64, 128), (128, 256)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(256 * 16, 10)), (128, 3, 32, 32)


MODELS = {"mlp": mlp, "cnn": cnn}


def measure(library, ranks, steps):
    """On one rank: the seconds of each step, by model and variant."""
    T, dist = importlib.import_module(library), importlib.import_module(f"{library}.distributed")
    T.set_num_threads(1)
    variants = {"overlapped": {}}
    if library == "difftool" and ranks > 1:
        variants |= {"one bucket": {"bucket_cap_mb": 1e6}, "no_sync": {}}
    found = defaultdict(list)
    for name, build in MODELS.items():
        trainers = {}
        for variant, options in variants.items():
            T.manual_seed(0)
            model, (batch, *sample) = build(T.nn)
            if ranks > 1:
                model = T.nn.parallel.DistributedDataParallel(model, **options)
            trainers[variant] = model, T.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        x, y = T.randn(batch // ranks, *sample), T.randint(10, (batch // ranks,))
        for step in range(-WARM_UP, steps):
            for variant, (model, optimizer) in trainers.items():
                dist.barrier()
                began = time.perf_counter()
                optimizer.zero_grad()
                with model.no_sync() if variant == "no_sync" else contextlib.nullcontext():
                    T.nn.functional.cross_entropy(model(x), y).backward()
                optimizer.step()
                if step >= 0:
                    found[f"{name}/{variant}"].append(time.perf_counter() - began)
                    if variant == "overlapped" and len(variants) > 1:
                        found[f"{name}/share"].append(model.last_backward.overlap)
    return dict(found)


def run_difftool(ranks, steps):
    from difftool.distributed import launch

    return launch(measure, "difftool", ranks, steps, ranks=ranks, record=False).results


def run_torch(ranks, steps):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        processes = []
        for rank in range(ranks):
            command = [sys.executable, __file__, "--steps", str(steps), "--torch-rank", str(rank), str(ranks), folder]
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)))
            stack.callback(processes[-1].kill)
        return [json.loads(process.communicate()[0]) for process in processes]


def torch_rank(rank, ranks, folder, steps):
    from torch import distributed

    distributed.init_process_group("gloo", (Path(folder) / "store").as_uri(), world_size=ranks, rank=rank)
    print(json.dumps(measure("torch", ranks, steps)))
    distributed.destroy_process_group()


def report(name, samples):
    batch = MODELS[name](importlib.import_module("difftool.nn"))[1][0]
    median = {case[:2] + case[3:]: statistics.median(each) for case, each in samples.items() if case[2] == name}
    print(f"\n{name}, batch {batch}")
    for (library, ranks, variant), seconds in median.items():
        if variant == "overlapped":
            gain = f"  {median[library, 1, variant] / seconds:.2f} times one rank" if ranks > 1 else ""
            print(f"  {library:8} on {ranks}: {seconds * 1e3:7.1f} ms a step, {batch / seconds:7.0f} samples/s{gain}")
    ours, late, silent = (median["difftool", 2, variant] for variant in ("overlapped", "one bucket", "no_sync"))
    if ("torch", 2, "overlapped") in median:
        print(f"  two ranks: {median['torch', 2, 'overlapped'] / ours:.2f} times PyTorch's samples a second")
    print(f"  {median['difftool', 2, 'share']:.0%} of the transfers' time fell within backward")
    print(
        f"  averaging costs {(ours - silent) * 1e3:.1f} ms a step; sent all at the end, {(late - silent) * 1e3:.1f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--torch-rank", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.torch_rank:
        rank, ranks, folder = options.torch_rank
        return torch_rank(int(rank), int(ranks), folder, options.steps)

    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    runners = {"difftool": run_difftool}
    if importlib.util.find_spec("torch"):
        runners["torch"] = run_torch
    else:
        print("PyTorch is not installed, so it is left out.")
    samples = defaultdict(list)
    for _ in range(options.rounds):
        for library, run in runners.items():
            for ranks in (1, 2):
                results = run(ranks, options.steps)
                for key in results[0]:
                    across = statistics.mean if key.endswith("share") else max
                    samples[library, ranks, *key.split("/")] += map(across, zip(*(each[key] for each in results)))
    print(f"{os.cpu_count()} processors, load average {os.getloadavg()[0]:.1f}")
    for name in MODELS:
        report(name, samples)


if __name__ == "__main__":
    main()
