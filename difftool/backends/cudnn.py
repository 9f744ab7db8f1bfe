"""The switches that PyTorch code sets for cuDNN. difftool does not use it, and never picks a kernel by timing."""

deterministic = False
benchmark = False
enabled = False


def is_available() -> bool:
    return False
