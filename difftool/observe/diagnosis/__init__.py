"""Reading a recording for the usual ways in which training goes wrong."""

from difftool.observe.diagnosis.dead import find_dead
from difftool.observe.diagnosis.detached import find_detached
from difftool.observe.diagnosis.nan import find_nan
from difftool.observe.diagnosis.scale import find_bad_scale
from difftool.observe.diagnosis.stale import find_stale
from difftool.observe.recording import Finding, Recording


def diagnose(recording: Recording) -> list[Finding]:
    """What is wrong in a recording: each finding has a `kind`, a `node` id, and a `message` with a line and a remedy.

    The kinds are `nan`, `vanishing`, `exploding`, `dead`, `detached` and `stale`. A healthy model gives none.

    >>> import difftool as dt
    >>> x = dt.tensor(0.0, requires_grad=True)
    >>> with dt.record() as recording:
    ...     x.sqrt().backward()
    >>> [(finding.kind, recording.node(finding.node).op) for finding in dt.diagnose(recording)]
    [('nan', 'sqrt')]
    """
    if not isinstance(recording, Recording):
        raise TypeError(
            f"diagnose needs a Recording, not {type(recording).__name__}. Run forward and backward inside "
            "`with dt.record() as rec:`, then call `dt.diagnose(rec)`."
        )
    recording.check_finished("show or diagnose")
    finders = (find_nan, find_bad_scale, find_dead, find_detached, find_stale)
    return [finding for find in finders for finding in find(recording)]
