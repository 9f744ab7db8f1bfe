"""Inverses, determinants and factorisations."""

__all__: list[str] = []


class LinearAlgebraMethods:
    __slots__ = ()
