"""Working on all of a model's gradients or parameters at once, and batching sequences."""

from ... import _lacking
from . import rnn
from ._clipping import clip_grad_norm_, clip_grad_value_
from ._vectors import parameters_to_vector, vector_to_parameters

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "rnn", "vector_to_parameters"]
__getattr__ = _lacking.module_getattr(__name__)
