"""What PyTorch code asks before it chooses Apple's GPU, for which difftool has no backend."""


def is_available() -> bool:
    return False


is_built = is_available
