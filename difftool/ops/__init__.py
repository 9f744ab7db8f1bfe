"""Every op, declared once. Each file holds declarations, their public functions, and those functions as methods.

Internal: `difftool` offers what each file lists in `__all__`.
"""

import functools
import sys

from ..backends.formula import FUNCTIONS
from ..core import table
from ..core.dispatch import apply
from ..core.op import registry
from . import arithmetic, conversion, in_place, out, quick_methods, reduction, shape, tensor
from . import einstein as einstein

table.Tensor = tensor.Tensor
table.add = arithmetic.add
table.clone = conversion.clone
table.convert = conversion.convert
table.sum_to = reduction.sum_to
table.broadcast_to = shape.broadcast_to
table.write_view = in_place.WRITE_VIEW
table.formula_functions = {name: functools.partial(apply, registry[name]) for name in FUNCTIONS}
quick_methods.install()

for name, module in list(sys.modules.items()):
    if name.startswith(f"{__name__}."):
        out.offer_out(module)
