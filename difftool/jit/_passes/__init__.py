"""From a captured graph to an optimized one. Each file is a pass, and `optimize` gives their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._ir import Block, Graph
from .buffer_reuse import reuse_buffers
from .common_subexpressions import merge_common_subexpressions
from .constant_folding import fold_constants
from .dead_code import remove_dead_code
from .differentiation import differentiate
from .fusion import fuse
from .inlining import inline_small_subgraphs
from .specialization import specialize
from .subgraphs import create_subgraphs


def optimize(captured: Graph, examples: Sequence[Any], *, large: bool, inlining: bool) -> Graph:
    """The graph for inputs of the kinds of `examples`, under this thread's grad mode."""
    passes: dict[str, Callable[[Block], Block]] = {
        "specialization": lambda body: specialize(body, examples),
        "dead code": remove_dead_code,
        "common subexpressions": merge_common_subexpressions,
        "constant folding": lambda body: remove_dead_code(fold_constants(body)),
        "subgraphs": lambda body: create_subgraphs(body, inlining, large),
        "differentiation": differentiate,
        "fusion": fuse,
        "inlining": lambda body: inline_small_subgraphs(body, inlining),
        "buffer reuse": reuse_buffers,
    }
    stages, body = {"capture": captured}, captured.body
    for name, run in passes.items():
        body = run(body.copy())
        stages[name] = Graph(captured.name, body)
    return Graph(captured.name, body, stages, inlining)
