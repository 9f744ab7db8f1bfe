"""`difftool bench`, and `difftool bench compare A B`."""

import argparse
import sys
from datetime import datetime
from pathlib import Path

from ._compare import compare
from ._suite import POLICIES, WORKLOADS, suite
from ._workloads import SIZES

WRONG_CALL = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help=f"some of {', '.join(WORKLOADS)}; or `compare A.json B.json`")
    add("--device", default="cpu", help="cpu (the default) or cuda")
    add("--size", choices=SIZES, default="full", help="default: full")
    add("--policy", choices=POLICIES, default="full", help="what autodiff frees (default: full)")
    add("--no-reuse", action="store_true", help="take fresh memory for every result")
    add("--checkpointing", action="store_true", help="rebuild cheap results instead of storing them")
    add("--jit", action="store_true", help="trace each workload first")
    add("--pytorch", action=argparse.BooleanOptionalAction, help="time PyTorch too (default: if it is installed)")
    add("--repeats", type=int, metavar="N", help="samples of each phase (default: as many as fit in --seconds)")
    add("--seconds", type=float, default=2.0, metavar="S", help="for each workload and library (default: 2)")
    add("-o", "--output", type=Path, metavar="FILE", help="where the JSON goes (default: bench-DATE-TIME.json)")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf to draw (for compare, A-vs-B.png by default)")


def run(args: argparse.Namespace) -> int:
    """0, or 2 for a wrong call or a file that cannot be read or written."""
    try:
        # Better to refuse now than after minutes of measuring.
        for path in filter(None, [args.output, args.plot]):
            if path.is_dir() or not path.parent.is_dir():
                raise ValueError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "no such folder"))
        if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"cannot draw {args.plot}: the name must end in .png, .svg or .pdf")
        (_compare if args.names[:1] == ["compare"] else _measure)(args)
    except (ValueError, RuntimeError, OSError, MemoryError) as error:
        print(f"difftool bench: {error}", file=sys.stderr)
        return WRONG_CALL
    return 0


def _compare(args: argparse.Namespace) -> None:
    if len(args.names) != 3:
        raise ValueError("compare takes two files: difftool bench compare A.json B.json")
    if args.output:
        raise ValueError("compare saves no JSON, so it takes no --output. --plot names the picture.")
    before, after = map(Path, args.names[1:])
    comparison = compare(before, after)
    print(comparison)
    plot = args.plot or Path(f"{before.stem}-vs-{after.stem}.png")
    comparison.save_plot(plot)
    print(f"Drew {plot}")


def _measure(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    with tqdm(total=1.0, bar_format="{l_bar}{bar}| {elapsed}", leave=False, disable=None) as bar:
        report = suite(
            args.names or WORKLOADS,
            size=args.size,
            device=args.device,
            policy=args.policy,
            reuse=not args.no_reuse,
            checkpointing=args.checkpointing,
            jit=args.jit,
            pytorch=args.pytorch,
            repeats=args.repeats,
            seconds=args.seconds,
            progress=lambda share: bar.update(share - bar.n),
        )
    output = args.output or Path(f"bench-{datetime.now():%Y%m%d-%H%M%S}.json")
    try:
        report.save(output)
    finally:  # Neither a full disk nor a closed pipe may lose what took minutes to measure.
        print(report)
    print(f"Saved {output}")
    if args.plot:
        report.save_plot(args.plot)
        print(f"Drew {args.plot}")
