"""What a term list and a model have in common."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

__all__ = ["Mention", "MentionFinder"]


class Mention(NamedTuple):
    """The characters `start:end` of a note.

    Attributes:
        score: The finder's confidence, from 0 to 1.
        name: The disease, if the finder knows which is meant.
    """

    start: int
    end: int
    score: float = 1.0
    name: str = ""


class MentionFinder(Protocol):
    def find(self, notes: Iterable[str]) -> Iterator[list[Mention]]:
        """Each note's mentions, in order and without overlap."""
