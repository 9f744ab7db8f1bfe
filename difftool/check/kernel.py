"""nbval's kernel, extended to notice a death at once, to keep to a time limit and to talk to widgets."""

import contextlib
import inspect
import os
import signal
import subprocess
import time
from pathlib import Path
from queue import Empty
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from nbval.kernel import CURRENT_ENV_KERNEL_NAME, RunningKernel, start_new_kernel

from difftool.check import in_kernel
from difftool.check.frontend import Frontend, Request

_POLL_SECONDS = 0.1
_SECONDS_TO_OBEY_AN_INTERRUPT = 5
_MOST_CHARACTERS = 20_000_000
_NOT_INHERITED = ("MPLBACKEND", "PYTEST_CURRENT_TEST", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")


class KernelLost(Exception):
    """The kernel can run nothing more."""


class Overrun(Exception):
    """A request went past a limit and was interrupted. The kernel can go on."""


def installed_kernels() -> list[str]:
    return sorted(KernelSpecManager().find_kernel_specs())


def choose_kernel(saved_name: str) -> str:
    """The notebook's own kernel if it names a particular one that is installed here, or else this Python."""
    if saved_name.lower() not in ("", "python", "python3") and saved_name.lower() in installed_kernels():
        return saved_name
    return str(CURRENT_ENV_KERNEL_NAME)


class Kernel(RunningKernel):  # type: ignore[misc]
    def __init__(self, name: str, folder: Path, *, startup_timeout: float, timeout: float) -> None:
        self.timeout = timeout
        self.frontend = Frontend()
        # The notebook should run as it does in Jupyter. With MPLBACKEND=Agg, common in CI, it would show no figures;
        # and ipykernel drops the output of C code and subprocesses when it sees that it is under pytest.
        environment = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        try:
            self.km, self.kc = start_new_kernel(
                startup_timeout,
                name,
                cwd=str(folder),
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                extra_arguments=["--HistoryManager.hist_file=:memory:"],
            )
        except (OSError, RuntimeError, KeyError) as error:
            raise KernelLost(f"the kernel did not start: {error}") from None

    def prepare(self) -> None:
        try:
            self._ensure_iopub_up()
        except RuntimeError as error:
            raise KernelLost(f"the kernel did not start: {error}") from None
        source = inspect.getsource(in_kernel) + "\ninstall(shell)"
        request = Request(cell=-1)
        message_id = self.kc.execute(f"exec({source!r}, {{'shell': get_ipython()}})", silent=True)
        self._wait(message_id, request, timeout=60)
        if request.errors:
            raise KernelLost(f"the kernel is not IPython on Python 3.10 or later: {request.errors[0]['evalue']}")

    def execute(self, source: str, request: Request) -> None:
        # With history, unlike nbval: execution counts, `_` and `Out` are then what they are in Jupyter.
        self._wait(self.kc.execute(source, allow_stdin=False, stop_on_error=False), request, self.timeout)

    def tell_widget(self, identity: str, data: dict[str, Any], request: Request) -> None:
        message = self.kc.session.msg("comm_msg", {"comm_id": identity, "data": data})
        self.kc.shell_channel.send(message)
        self._wait(message["header"]["msg_id"], request, self.timeout)

    def _wait(self, message_id: str, request: Request, timeout: float) -> None:
        self.frontend.requests[message_id] = request
        deadline = time.monotonic() + timeout
        while not request.finished and time.monotonic() < deadline and request.characters <= _MOST_CHARACTERS:
            self._receive()
        if request.finished:
            return
        if request.characters > _MOST_CHARACTERS:
            problem = f"printed more than {_MOST_CHARACTERS:,} characters"
        else:
            problem = f"timed out: still running at the time limit of {timeout:g} s"
        self.interrupt()
        deadline = time.monotonic() + _SECONDS_TO_OBEY_AN_INTERRUPT
        with contextlib.suppress(KernelLost):
            while not request.finished and time.monotonic() < deadline:
                self._receive()
        if not request.finished:
            raise KernelLost(f"{problem}, and the kernel did not come back from an interrupt")
        raise Overrun(problem)

    def _receive(self) -> None:
        try:
            self.frontend.receive(self.kc.get_iopub_msg(timeout=_POLL_SECONDS))
        except Empty:
            if not self.is_alive():
                raise KernelLost(f"the kernel died{self._cause_of_death()}") from None

    def _cause_of_death(self) -> str:
        code = getattr(getattr(self.km.provisioner, "process", None), "returncode", None)
        if code is None:
            return ""
        if code >= 0:
            return f" with exit code {code}"
        hint = ", as happens when memory runs out" if code == -9 else ""
        return f" of signal {-code} ({signal.strsignal(-code)}){hint}"
