"""The check that every function which takes a dataset starts with."""

from cohortkg.cohort import Dataset
from cohortkg.errors import InputError

__all__ = ["require_dataset"]


def require_dataset(given: object) -> None:
    if not isinstance(given, Dataset):
        raise InputError(
            f"A {type(given).__name__} is not a Dataset. Make one with from_frame(frame, outcome=...) "
            "or load_table(path, outcome=...)."
        )
