"""Capture a function as a graph, optimize it, and differentiate whole groups of its ops at once.

>>> import difftool as dt
>>> @dt.jit.script
... def f(x, y):
...     return (x * y + x).tanh().exp() * 2
>>> x = dt.ones(3, requires_grad=True)
>>> f.graph_for(x, x).subgraphs[0].ops
['mul', 'add', 'tanh', 'exp', 'mul']

To read the source, start with `_ir`, then `_capture` (source or a run to a graph), `_passes` (graph to graph) and
`_running` (graph to code). `_program` joins the last two, and `_scripted` is what a user calls.
"""

from ._capture.marks import ignore
from ._capture.source import ScriptError
from ._capture.tracer import TracerWarning
from ._files import load, save
from ._passes.inlining import disable_autodiff_subgraph_inlining
from ._scripted import ScriptFunction, ScriptModule, script, trace

__all__ = [
    "ScriptError",
    "ScriptFunction",
    "ScriptModule",
    "TracerWarning",
    "disable_autodiff_subgraph_inlining",
    "ignore",
    "load",
    "save",
    "script",
    "trace",
]
