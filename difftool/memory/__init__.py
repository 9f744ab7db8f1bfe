"""How much memory autodiff holds, who holds it, and switches for what it frees and reuses."""

from ..core.freeing import policy
from ._holders import Holder, Holders, why_alive
from ._report import report
from ._stats import Stats, empty_cache, reset_peak, reuse, stats

__all__ = ["Holder", "Holders", "Stats", "empty_cache", "policy", "report", "reset_peak", "reuse", "stats", "why_alive"]
