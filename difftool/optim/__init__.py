"""Optimizers, which turn gradients into changes of the parameters."""

from .. import _lacking
from . import lr_scheduler
from ._adaptive import Adagrad, Adam, AdamW, RMSprop
from ._optimizer import Optimizer
from ._sgd import SGD

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
__getattr__ = _lacking.module_getattr(__name__)
