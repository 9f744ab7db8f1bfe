"""The programs of the built-in suite. `T` is difftool or PyTorch, since both spell them alike."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

SIZES = {"small": 4, "medium": 2, "full": 1}
"""What each size divides a workload's two largest dimensions by."""


@dataclass
class Program:
    function: Callable[[Any], Any]
    input: Any
    loss: Callable[[Any], Any]
    module: Any = None
    trains: bool = False
    rounds: int = 1
    policy: str | None = None
    """A freeing policy of difftool's that the program is about."""
    traced: Callable[[Any], Any] | None = None
    """What the JIT is given in place of `function`, if that does work in Python which a trace cannot keep."""


def _normal(T: Any, device: str, *shape: int, tracked: bool = True) -> Any:
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return T.tensor(values, device=device, requires_grad=tracked)


def _layer(layer: Any, x: Any) -> Program:
    return Program(layer.to(x.device), x, lambda y: y.square().mean(), layer)


def batchnorm2d(T: Any, device: str, shrink: int) -> Program:
    return _layer(T.nn.BatchNorm2d(512 // shrink), _normal(T, device, 64 // shrink, 512 // shrink, 28, 28))


def conv2d(T: Any, device: str, shrink: int) -> Program:
    layer = T.nn.Conv2d(128 // shrink, 256 // shrink, 4, bias=False)
    return _layer(layer, _normal(T, device, 64 // shrink, 128 // shrink, 28, 28))


def softmax(T: Any, device: str, shrink: int) -> Program:
    return Program(lambda x: x.softmax(3), _normal(T, device, 32 // shrink, 64 // shrink, 128, 256), T.sum)


def total(T: Any, device: str, shrink: int) -> Program:
    return Program(T.sum, _normal(T, device, 32 // shrink, 64 // shrink, 128, 256), lambda y: y)


def _lstm(T: Any, device: str, shrink: int, clone: Callable[[Any], Any] = lambda lstm: lstm) -> Program:
    """Tiny tensors and many nodes, so nearly all of the time is the engine's own."""
    lstm = T.nn.LSTM(3, 3, batch_first=True).to(device)

    def ten_forwards(x: Any, layer: Any = lstm) -> Any:
        out = x
        for _ in range(10):
            out = out + layer(x)[0]
        return out

    x = _normal(T, device, 1, 3, 3, tracked=False)
    return Program(lambda x: ten_forwards(x, clone(lstm)), x, T.sum, lstm, rounds=20 // shrink**2, traced=ten_forwards)


def _classifier(T: Any, model: Any, x: Any) -> Program:
    labels = T.tensor(np.random.default_rng(1).integers(0, 10, len(x)), device=x.device)
    return Program(model.to(x.device), x, lambda y: T.nn.functional.cross_entropy(y, labels), model, trains=True)


def mlp(T: Any, device: str, shrink: int) -> Program:
    nn, width = T.nn, 256 // shrink
    model = nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    return _classifier(T, model, _normal(T, device, 128 // shrink, 784, tracked=False))


def cnn(T: Any, device: str, shrink: int) -> Program:
    nn, width = T.nn, 16 // shrink
    model = nn.Sequential(
        *(nn.Conv2d(1, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, 2 * width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(2 * width * 7 * 7, 10)),
    )
    return _classifier(T, model, _normal(T, device, 64 // shrink, 1, 28, 28, tracked=False))


def transformer(T: Any, device: str, shrink: int) -> Program:
    nn, length, width, heads = T.nn, 64, 128 // shrink, 4

    class Block(nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            parts = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2))
            attended = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
            x = x + self.mix(attended.transpose(1, 2).flatten(2))
            return x + self.mlp(x)

    model = nn.Sequential(Block(), Block(), nn.Flatten(), nn.Linear(length * width, 10))
    return _classifier(T, model, _normal(T, device, 16 // shrink, length, width, tracked=False))


PROGRAMS: dict[str, Callable[[Any, str, int], Program]] = {
    "batchnorm2d": batchnorm2d,
    "conv2d": conv2d,
    "softmax": softmax,
    "sum": total,
    "lstm": _lstm,
    "lstm_cloned": lambda T, device, shrink: _lstm(T, device, shrink, copy.deepcopy),
    "lstm_never_freed": lambda T, device, shrink: replace(_lstm(T, device, shrink), policy="off"),
    "mlp": mlp,
    "cnn": cnn,
    "transformer": transformer,
}
