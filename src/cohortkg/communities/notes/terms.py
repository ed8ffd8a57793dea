"""Find the terms of a list in notes. It needs no model and no network."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from cohortkg.communities.notes.files import Layout
from cohortkg.communities.notes.mentions import Mention
from cohortkg.communities.notes.spelling import TOKEN, tokens
from cohortkg.errors import InputError

__all__ = ["TermList", "read_terms"]

MAX_TERM_TOKENS = 50
_ABBREVIATION = re.compile(r"[A-Z][A-Z\d\W]{0,4}")
_TITLES = ("DR", "MR", "MRS", "MS")
_PARAGRAPH_OR_ITEM = re.compile(r"\n\s*[\n\-–—]")

Key = tuple[str, ...]


class TermList:
    """Takes the longest term at each place, whatever its case, hyphens, plural or British spelling.

    A short term in capitals matches only in capitals, so that "ALL" and "AS" leave ordinary words alone.

    >>> note = "Chest pains after all; known ALL."
    >>> [note[m.start : m.end] for m in next(TermList(["pain", "chest pain", "ALL"]).find([note]))]
    ['Chest pains', 'ALL']
    """

    def __init__(self, terms: Iterable[str] | Mapping[str, str]) -> None:
        """A mapping gives each term the name of its disease, or "" to leave that to the merging."""
        self._names: dict[tuple[Key, bool], str] = {}
        self._prefixes: set[Key] = set()
        for term in terms:
            name = terms[term] if isinstance(terms, Mapping) else ""
            key = tuple(tokens(term))
            if len(key) > MAX_TERM_TOKENS or not any(map(str.isalnum, term)):
                raise InputError(f"The term {term[:60]!r} should have from 1 to {MAX_TERM_TOKENS} words.")
            entry = (key, bool(_ABBREVIATION.fullmatch(term)))
            known = self._names.get(entry, "")
            if name and known and name != known:
                raise InputError(f"The term {term!r} is named both {known!r} and {name!r}. Keep one.")
            self._names[entry] = name or known
            self._prefixes.update(key[: i + 1] for i in range(len(key)))
        if not self._names:
            raise InputError("The term list is empty. Give it one term on each line.")

    def find(self, notes: Iterable[str]) -> Iterator[list[Mention]]:
        return (list(self._mentions(note)) for note in notes)

    def _mentions(self, note: str) -> Iterator[Mention]:
        spans, folded = [match.span() for match in TOKEN.finditer(note)], tuple(tokens(note))
        first = 0
        while first < len(folded):
            longest, after, end = None, first + 1, first + 1
            while end <= len(folded) and (key := folded[first:end]) in self._prefixes:
                start, stop = spans[first][0], spans[end - 1][1]
                text = note[start:stop]
                if _PARAGRAPH_OR_ITEM.search(text):
                    break
                name = self._names.get((key, True)) if _is_abbreviation(text, note[stop : stop + 3]) else None
                if (name := self._names.get((key, False)) if name is None else name) is not None:
                    longest, after = Mention(start, stop, 1.0, name), end
                end += 1
            if longest:
                yield longest
            first = after


def _is_abbreviation(text: str, following: str) -> bool:
    """Whether the text is in capitals, and is neither a title nor a word of a sentence in capitals."""
    if text in _TITLES:
        return not re.match(r" [A-Z]", following)
    if text.lower() in ENGLISH_STOP_WORDS and re.match(r" [A-Z]{2}", following):
        return False
    return re.sub(r"(?<=[A-Z\d]{2})['’]?s$", "", text).isupper()


def read_terms(path: str | Path, layout: Layout | None = None) -> TermList:
    """Read a `.txt` file with a term on each line, or a table.

    A table's terms are in its column `term`, or else its first. A column `disease` says what each means.
    """
    path, layout = Path(path), layout or Layout()
    terms: dict[str, str] = {}
    if path.suffix.lower() == ".txt":
        # Split on a character that no text has, as terms hold commas.
        lines = replace(layout, header=False, separator="\x1f").read(path).frame
        terms = dict.fromkeys(lines.iloc[:, 0], "")
    else:
        cells = layout.read(path)
        columns = [column for column in cells.frame.columns if column != "row id"] or ["row id"]
        column = cells.find("term") or columns[0]
        if layout.header and len(columns) == 1 and not any(map(cells.find, ("term", "terms", "disease"))):
            raise InputError(
                f"{path}: {column!r} could be a term or the column's name. "
                "Put the word term in the first row, or save the list as a .txt file."
            )
        named = cells.find("disease")
        names = cells.frame[named] if named and named != column else [""] * len(cells.frame)
        for row, term, name in zip(cells.frame.index, cells.frame[column], names, strict=True):
            if name and terms.get(term) not in (None, "", name):
                raise InputError(f"{path}, row {row}: {term!r} is already named {terms[term]!r}. Keep one.")
            if term:
                terms[term] = name or terms.get(term, "")
    try:
        return TermList(terms)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
