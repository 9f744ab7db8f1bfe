"""What JupyterLab does with a kernel's messages: it keeps each cell's outputs, and the state of each widget."""

import copy
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from difftool.check import outputs, text
from difftool.check.notebook_file import Output

Message = dict[str, Any]


@dataclass
class OutputArea:
    outputs: list[Output] = field(default_factory=list)
    clear_before_next: bool = False

    def add(self, output: Output) -> None:
        if self.clear_before_next:
            self.clear(wait=False)
        self.outputs.append(output)

    def clear(self, *, wait: bool) -> None:
        self.clear_before_next = wait
        if not wait:
            self.outputs = []


@dataclass
class Request:
    """One thing asked of the kernel, and what came of it."""

    cell: int  # The position of the code cell that answers for it.
    depth: int = 0  # 0 for a cell; for the use of a control, one more than for the request that made the control.
    area: OutputArea = field(default_factory=OutputArea)
    errors: list[Output] = field(default_factory=list)  # Kept apart, since outputs can be captured or cleared.
    execution_count: int | None = None
    characters: int = 0
    finished: bool = False
    captured_by: list["Widget"] = field(default_factory=list)


@dataclass(eq=False)
class Widget:
    id: str
    made_by: Request
    state: dict[str, Any]
    area: OutputArea = field(default_factory=OutputArea)  # Used by Output widgets.


class Frontend:
    def __init__(self) -> None:
        self.requests: dict[str, Request] = {}
        self.widgets: dict[str, Widget] = {}
        self._displays: dict[str, list[Output]] = {}

    def receive(self, message: Message) -> None:
        request = self.requests.get(message["parent_header"].get("msg_id"))
        if request is None:
            return
        kind, content = message["msg_type"], message["content"]
        area = request.captured_by[-1].area if request.captured_by else request.area
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "status":
            request.finished |= content["execution_state"] == "idle"
        elif kind == "execute_input":
            request.execution_count = content["execution_count"]
        elif kind == "stream":
            request.characters += len(content["text"])
            area.add({"output_type": kind, "name": content["name"], "text": content["text"]})
        elif kind == "error":
            request.errors.append({"output_type": kind, **_pick(content, "ename", "evalue", "traceback")})
            area.add(request.errors[-1])
        elif kind == "clear_output":
            area.clear(wait=content["wait"])
        elif kind == "update_display_data":
            for output in self._displays.get(display_id or "", []):
                output.update(_pick(content, "data", "metadata"))
        elif kind in ("display_data", "execute_result"):
            output = {"output_type": kind, **_pick(content, "data", "metadata", "execution_count")}
            area.add(output)
            if display_id:
                self._displays.setdefault(display_id, []).append(output)
        elif kind.startswith("comm_"):
            self._receive_comm(kind, content, request)

    def _receive_comm(self, kind: str, content: dict[str, Any], request: Request) -> None:
        identity, data = content["comm_id"], content.get("data") or {}
        if kind == "comm_open" and content["target_name"] == "jupyter.widget":
            self.widgets[identity] = Widget(identity, request, {})
        elif kind == "comm_close":
            self.widgets.pop(identity, None)
        if (widget := self.widgets.get(identity)) is None or data.get("method") == "echo_update":
            return
        state = data.get("state", {})
        widget.state.update(state)
        if widget.state.get("_model_name") != "OutputModel":
            return
        if "outputs" in state:
            widget.area.outputs = list(state["outputs"])
        # `with output:` names the request whose outputs it takes, and names none on leaving.
        if "msg_id" in state:
            if widget in request.captured_by:
                request.captured_by.remove(widget)
            if taken := self.requests.get(state["msg_id"]):
                taken.captured_by.append(widget)

    def saved(self, area: OutputArea, within: tuple[Widget, ...] = ()) -> list[Output]:
        """The outputs as a notebook would hold them now, and with each widget what is shown inside it."""
        saved = _join_streams(copy.deepcopy(area.outputs))
        for output in saved:
            view = output.get("data", {}).get(outputs.WIDGET_VIEW)
            if view and (inside := self._inside(view.get("model_id"), within)):
                outputs.attach(output, inside=outputs.attachment(output).get("inside", []) + inside)
        return saved

    def _inside(self, identity: str, within: tuple[Widget, ...]) -> list[Output]:
        widget = self.widgets.get(identity)
        if widget is None or widget in within:
            return []
        within = (*within, widget)
        found = self.saved(widget.area, within)
        for output in found:
            if "data" in output:  # No viewer shows these, so pictures would only take room.
                output["data"] = {mime: form for mime, form in output["data"].items() if not mime.startswith("image/")}
        children = widget.state.get("children")
        for child in children if isinstance(children, list) else []:
            found += self._inside(str(child).removeprefix("IPY_MODEL_"), within)
        return found


def _pick(content: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: content[key] for key in keys if key in content}


def _join_streams(pieces: list[Output]) -> list[Output]:
    joined: list[Output] = []
    for stream, run in groupby(pieces, key=lambda output: output.get("name")):
        if stream is None:
            joined += run
        else:
            joined.append({"output_type": "stream", "name": stream, "text": "".join(piece["text"] for piece in run)})
    for stream in ("stdout", "stderr"):
        # A line that goes on in a later output still needs its carriage returns.
        whole_lines = True
        for output in (output for output in joined if output.get("name") == stream):
            lines, newline, rest = output["text"].rpartition("\n")
            if whole_lines:
                output["text"] = text.as_shown(lines) + newline + rest
            whole_lines = not rest
    return joined
