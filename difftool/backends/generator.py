"""Seeded random streams, one per device unless the user makes more."""

import secrets
from typing import Any, Self

import numpy as np

from . import devices


class Stream:
    """A stream of random numbers. Its state is on the host whatever the device, so it can be saved and replayed."""

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = devices.device(device)
        self.manual_seed(secrets.randbits(63))

    def manual_seed(self, seed: int) -> Self:
        self._seed = int(seed) % 2**64
        # The device's number is part of the seed, so that replicas draw different dropout masks.
        self._source = np.random.default_rng([self._seed, self.device.index or 0])
        return self

    def initial_seed(self) -> int:
        return self._seed


_defaults: dict[devices.device, Stream] = {}
_seed = secrets.randbits(63)


def default_stream(device: devices.device) -> Stream:
    if device not in _defaults:
        _defaults.setdefault(device, Stream(device).manual_seed(_seed))
    return _defaults[device]


def seed_every_device(seed: int) -> None:
    global _seed
    _seed = int(seed)
    for stream in list(_defaults.values()):
        stream.manual_seed(seed)


def capture_streams() -> dict[devices.device, Any]:
    """The state of every device's default stream, for `restore_streams`."""
    return {device: stream._source.bit_generator.state for device, stream in list(_defaults.items())}


def restore_streams(states: dict[devices.device, Any]) -> None:
    for device, stream in list(_defaults.items()):
        if device in states:
            stream._source.bit_generator.state = states[device]
        else:  # It was first used after the capture.
            stream.manual_seed(_seed)
