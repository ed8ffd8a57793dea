"""What the graph networks share: the device, and dropout that leaves torch's global state alone."""

from typing import Literal

import torch
from torch import Tensor

from cohortkg.errors import InputError

__all__ = ["Device", "Dropout", "open_device"]

Device = Literal["auto", "cpu", "cuda"]
_OFFSETS = 2**16


def open_device(name: Device) -> torch.device:
    """Also limits torch to the calling thread, so that results do not depend on a machine's cores."""
    torch.set_num_threads(1)
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no GPU. Install its CUDA build, or use device=cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Dropout:
    """Each mask is a window at a random offset into one long mask: drawing afresh costs as much as a layer.

    Nodes that the plan has merged share a mask.
    """

    def __init__(self, share: float, generator: torch.Generator) -> None:
        self._share, self._generator = share, generator
        self._mask = torch.empty(0)

    def __call__(self, states: Tensor) -> Tensor:
        if not self._share:
            return states
        if len(self._mask) < states.numel() + _OFFSETS:
            is_kept = torch.rand(states.numel() + _OFFSETS, generator=self._generator) >= self._share
            self._mask = is_kept.to(states) / (1 - self._share)
        start = int(torch.randint(_OFFSETS, (), generator=self._generator))
        return states * self._mask[start : start + states.numel()].view_as(states)
