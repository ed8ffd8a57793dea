"""Find the terms of a list in notes. It needs no model and no network."""

import re
from collections.abc import Iterable, Iterator, Mapping

from cohortkg.communities.notes.mentions import Mention
from cohortkg.communities.notes.spelling import TOKEN, tokens
from cohortkg.errors import InputError

__all__ = ["TermKey", "TermList", "term_key"]

MAX_TERM_TOKENS = 50
_ABBREVIATION = re.compile(r"[A-Z][A-Z\d\W]{0,4}")
_TITLES = ("DR", "MR", "MRS", "MS")
_PARAGRAPH_OR_ITEM = re.compile(r"\n\s*[\n\-–—]")

# A term's folded tokens, and whether it is an abbreviation.
TermKey = tuple[tuple[str, ...], bool]


def term_key(term: str) -> TermKey | None:
    """Terms with one key match the same text. None for a term without a word, or with too many."""
    folded = tuple(tokens(term))
    if len(folded) > MAX_TERM_TOKENS or not any(map(str.isalnum, term)):
        return None
    return folded, bool(_ABBREVIATION.fullmatch(term))


class TermList:
    """Takes the longest term at each place, whatever its case, hyphens, plural or British spelling.

    A short term in capitals matches only in capitals, so that "ALL" and "AS" leave ordinary words alone.

    >>> note = "Chest pains after all; known ALL."
    >>> [note[m.start : m.end] for m in next(TermList(["pain", "chest pain", "ALL"]).find([note]))]
    ['Chest pains', 'ALL']
    """

    def __init__(self, terms: Iterable[str] | Mapping[str, str]) -> None:
        """A mapping gives each term the name of its disease, or "" to leave that to the merging."""
        self._names: dict[TermKey, str] = {}
        self._prefixes: set[tuple[str, ...]] = set()
        for term in terms:
            name = terms[term] if isinstance(terms, Mapping) else ""
            if (key := term_key(term)) is None:
                raise InputError(f"The term {term[:60]!r} should have from 1 to {MAX_TERM_TOKENS} words.")
            known = self._names.get(key, "")
            if name and known and name != known:
                raise InputError(f"The term {term!r} is named both {known!r} and {name!r}. Keep one.")
            self._names[key] = name or known
            self._prefixes.update(key[0][: i + 1] for i in range(len(key[0])))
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
    if re.match(r" [A-Z]{2}", following):
        # Imported here, as scikit-learn takes a second to load and `communities` has no other use for it.
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        if text.lower() in ENGLISH_STOP_WORDS:
            return False
    return re.sub(r"(?<=[A-Z\d]{2})['’]?s$", "", text).isupper()
