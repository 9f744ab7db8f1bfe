"""Dissolves the subgraphs that are too small to pay for themselves."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._ir import Block, Node

FEWEST_OPS = 5


class _Switch(threading.local):
    inlining = True


switch = _Switch()


@contextmanager
def disable_autodiff_subgraph_inlining(enabled: bool = True) -> Iterator[None]:
    """On this thread, keep even a subgraph of one op, so that small examples show their groups.

    With `enabled=False` the usual thresholds hold inside the block.
    """
    outer = switch.inlining
    try:
        switch.inlining = not enabled
        yield
    finally:
        switch.inlining = outer


def inline_small_subgraphs(body: Block, inlining: bool) -> Block:
    for block in body.nested() if inlining else ():
        nodes: list[Node] = []
        for node in block.nodes:
            is_small = node.form == "group" and len(node.payload.ops) < FEWEST_OPS and not node.payload.kernels
            nodes += node.payload.calls.nodes if is_small else [node]
        block.nodes = nodes
    return body
