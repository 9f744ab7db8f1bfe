"""Training across processes and machines, over MPI. The source is to be read in this order:

_group          joining and leaving
_channel        how ranks meet before each transfer, and notice when one does not come
_collectives    barrier, broadcast and all_reduce
_reducer        averaging gradients during backward, in `_buckets`; `nn.parallel` is its public face
_launch, _rank  running a function on local ranks, which gives a `_timeline`
"""

from .. import _lacking
from ._collectives import ReduceOp, all_reduce, barrier, broadcast
from ._group import (
    destroy_process_group,
    get_node_local_rank,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)
from ._launch import Run, launch

__all__ = [
    "ReduceOp",
    "Run",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_node_local_rank",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "launch",
]
__getattr__ = _lacking.module_getattr(__name__)
