"""What the engine did, as plain data. Internal; to be read in this order:

recording, values         the data, which is all that a widget sees; `storage` saves it
recorder                  `dt.record`, with `forward_log` for nodes and `transcript` for events and bytes
snapshots, live           graphs that were never recorded, for `dt.show` and `dt.watch`
running                   one recorded pass, for `dt.show(module, x)` and `dt.explore`; `isolation` undoes its effects
naming                    the user's names, from `variables`, `sites` and `module_paths`
folding, folding_view     modules and repeats as folds, and the boxes that show when some are open
diagnosis                 `dt.diagnose`
flow_monitor              the figures of `dt.gradient_flow`
"""

from difftool.observe.diagnosis import diagnose
from difftool.observe.live import LiveFeed
from difftool.observe.recorder import record
from difftool.observe.recording import Recording
from difftool.observe.running import record_function, record_module
from difftool.observe.snapshots import live_node, snapshot

__all__ = ["LiveFeed", "Recording", "diagnose", "live_node", "record", "record_function", "record_module", "snapshot"]
