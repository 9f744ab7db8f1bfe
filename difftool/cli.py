"""The `difftool` command."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from ._version import __version__

# Each module has `add_arguments(parser)` and `run(args)`. Only the chosen one is imported.
_COMMANDS = {
    "lab": ("difftool._lab", "copy the course to a folder, and open it in JupyterLab"),
    "check": ("difftool.check.command", "run notebooks, and compare them with their stored outputs"),
    "bench": ("difftool.bench._command", "time the built-in suite, or compare two results"),
    "info": ("difftool._info", "report devices and versions"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="difftool", description="Autodiff that you can watch.")
    parser.add_argument("--version", action="version", version=f"difftool {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            command = importlib.import_module(module)
            command.add_arguments(subparser)
    args = parser.parse_args(arguments)
    try:
        status: int = command.run(args)
    except KeyboardInterrupt:
        return 130
    return status
