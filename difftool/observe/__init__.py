"""What the engine did, as plain data: recordings, snapshots of live graphs, and diagnosis."""

from difftool.observe.diagnosis import diagnose
from difftool.observe.recording import Recording

__all__ = ["Recording", "diagnose"]
