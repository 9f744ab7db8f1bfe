"""Counts and sizes in words."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(size: float) -> str:
    """
    >>> amount(12), amount(4000), amount(123_456_789)
    ('12 B', '4 kB', '123 MB')
    """
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} GB"
