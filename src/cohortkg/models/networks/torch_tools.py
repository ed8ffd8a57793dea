"""What the graph networks share: the device, one thread, and dropout that leaves torch's generator alone."""

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from cohortkg.errors import InputError
from cohortkg.models.networks import Device

__all__ = ["Dropout", "import_compiler", "one_thread", "open_device", "seeded"]

_OFFSETS = 2**16

_lock, _generator_lock = threading.Lock(), threading.Lock()
# For each open `one_thread` block, the count to restore after the last of them.
_earlier_counts: list[int] = []


def import_compiler() -> None:
    """Call before a library that imports torch's compiler, which leaves a variable in the environment."""
    variable = "TORCHINDUCTOR_CACHE_DIR"
    was_set = variable in os.environ
    importlib.import_module("torch._dynamo")
    if not was_set:
        os.environ.pop(variable, None)


def open_device(name: Device) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no GPU. Install its CUDA build, or use device=cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on the calling thread, so that results do not depend on a machine's cores.

    Several folds may be inside at once. The last to leave restores the count that the first one found.
    """
    with _lock:
        found = torch.get_num_threads()
        _earlier_counts.append(_earlier_counts[0] if _earlier_counts else found)
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            first = _earlier_counts.pop()
            torch.set_num_threads(found if _earlier_counts else first)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Lend torch's global generator, seeded, to library code that takes no other, a thread at a time."""
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with _generator_lock, torch.random.fork_rng(devices=devices):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[at] for at in devices)):
            generator.manual_seed(seed)
        yield


class Dropout:
    """Each mask is a window at a random offset into one long mask: drawing afresh costs as much as a layer.

    Nodes that the plan has merged share a mask.
    """

    def __init__(self, share: float, generator: torch.Generator) -> None:
        self._share, self._generator = share, generator
        self._mask = torch.empty(0)

    def __call__(self, states: Tensor) -> Tensor:
        return states * self._window(states.numel(), states).view_as(states) if self._share else states

    def of_rows(self, states: Tensor, may_drop: Tensor) -> Tensor:
        """Drop whole rows, of those that `may_drop` marks; shape (rows, 1)."""
        if not self._share:
            return states
        return states * self._window(len(states), states)[:, None].where(may_drop, 1)

    def _window(self, length: int, like: Tensor) -> Tensor:
        if len(self._mask) < length + _OFFSETS:
            is_kept = torch.rand(length + _OFFSETS, generator=self._generator) >= self._share
            self._mask = is_kept.to(like) / (1 - self._share)
        start = int(torch.randint(_OFFSETS, (), generator=self._generator))
        return self._mask[start : start + length]
