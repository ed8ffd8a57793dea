"""Invented notes, from the built-in generator or from a language model."""

import os
from dataclasses import dataclass

import pandas as pd

from cohortkg.communities.notes.endpoint import Endpoint, generate_notes
from cohortkg.communities.notes.synthetic import synthetic_notes
from cohortkg.errors import InputError
from cohortkg.storage import OutputFolder

__all__ = ["Generation"]


@dataclass(frozen=True)
class Generation:
    """How to invent notes.

    Attributes:
        endpoint: An OpenAI-compatible URL, in place of the built-in generator. Its key is read from the
            environment variable COHORTKG_API_KEY.
        model: The language model there.
        workers: Requests at a time.
        timeout: Seconds to wait for each.
    """

    patients: int = 400
    seed: int = 0
    endpoint: str | None = None
    model: str | None = None
    workers: int = 4
    timeout: float = 120.0

    def __post_init__(self) -> None:
        if (self.endpoint is None) != (self.model is None):
            raise InputError("Give both generate.endpoint=URL and generate.model=NAME.")

    def notes(self, folder: OutputFolder | None) -> pd.DataFrame:
        """Columns `patient` and `note`, then whatever truth is known. A note that failed is blank."""
        if self.endpoint is None or self.model is None:
            return synthetic_notes(self.patients, seed=self.seed).table
        if folder is None:
            raise InputError("Notes from an endpoint are saved as they arrive. Give a folder with out=.")
        endpoint = Endpoint(self.endpoint, self.model, os.environ.get("COHORTKG_API_KEY"), self.timeout)
        return generate_notes(
            endpoint,
            folder.private / "generated",
            patients=self.patients,
            seed=self.seed,
            workers=self.workers,
        )
