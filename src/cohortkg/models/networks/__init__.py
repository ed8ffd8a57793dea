"""The parts of the graph networks. `cohortkg.models.rgcn` and `cohortkg.models.geometric` assemble them."""

from typing import Annotated, Literal

from pydantic import Field

__all__ = ["Device", "Share"]

Device = Literal["auto", "cpu", "cuda"]
Share = Annotated[float, Field(ge=0, lt=1)]
