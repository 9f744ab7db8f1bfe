"""Arrays on a device. Nothing here knows of gradients. Internal, but for two names that PyTorch code looks for."""

from . import cudnn as cudnn
from . import mps as mps
