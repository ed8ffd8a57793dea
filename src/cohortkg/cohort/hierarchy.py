"""What a code falls under: by its own spelling, as in ATC and ICD, and by OBO, OWL or SKOS files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from cohortkg.cohort.codes import ancestors_in_code, plain_system
from cohortkg.cohort.features import Code
from cohortkg.errors import InputError
from cohortkg.files.vocabularies import read_vocabulary, short_id

__all__ = ["Hierarchy", "load_hierarchy"]

# A namespace, then a local name; as in `HP:0001250`, `http://a.example/t#K92` and `.../Orphanet_558`.
_IDENTIFIER = re.compile(r"(.*[/#=:](?:[A-Za-z]+_(?=\d+$))?)(.*)", re.DOTALL)


class Hierarchy:
    """A term that was replaced, or merged into another, falls under its successor and all above that."""

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._above: dict[str, set[str]] = defaultdict(set)
        self._notation: dict[str, str] = {}
        for file in files:
            terms = read_vocabulary(file)
            if not any(term.parents for term in terms.values()):
                raise InputError(
                    f"{file} holds no hierarchy: no term has an is_a, rdfs:subClassOf or skos:broader. "
                    "Name the file that defines the terms, as no import is followed."
                )
            for name, term in terms.items():
                self._above[name].update(term.parents, term.replaced_by)
                self._notation |= {name: min(term.notations)} if term.notations else {}
                for former in term.former_ids:
                    self._above[former].add(name)
        self._by_value = defaultdict(list)
        for name in sorted({*self._above, *(parent for own in self._above.values() for parent in own)}):
            for value in {_split(name)[1], self._notation.get(name)}:
                self._by_value[value].append(name)

    def ancestors(self, codes: Collection[Code]) -> dict[Code, list[Code]]:
        """An ancestor that is one of the `codes` is given as that code, however its file spells it."""
        terms = {code: self._terms_of(code) for code in codes}
        own = {name: code for code, names in sorted(terms.items()) for name in names}
        found = {}
        for code, names in terms.items():
            spelled = ancestors_in_code(code)
            starts = [*names, *(name for ancestor in spelled for name in self._terms_of(ancestor))]
            namespaces = {_split(name)[0] for name in starts}
            listed = (own.get(name) or self._code_of(name, code, namespaces) for name in self._climb(starts))
            found[code] = [above for above in dict.fromkeys([*spelled, *listed]) if above != code]
        return found

    def _terms_of(self, code: Code) -> list[str]:
        """By its identifier or IRI, or else by its value in a namespace that contains its system's name."""
        exact = [name for name in (str(code), short_id(code.iri)) if name in self._above]
        system = plain_system(code.system)
        return exact or [
            name for name in self._by_value.get(code.value, ()) if system in plain_system(_split(name)[0])
        ]

    def _climb(self, starts: Iterable[str]) -> list[str]:
        reached, frontier = set[str](), set(starts)
        while frontier:
            frontier = {parent for name in frontier for parent in self._above.get(name, ())} - reached
            reached |= frontier
        return sorted(reached)

    def _code_of(self, name: str, below: Code, namespaces: Collection[str]) -> Code:
        namespace, local = _split(name)
        if namespace in namespaces and local and not str(below).startswith(("http://", "https://")):
            return Code(below.system, self._notation.get(name, local))
        return Code.parse(name) if ":" in name.strip(":") else Code("local", name)


def load_hierarchy(files: Iterable[str | Path]) -> Hierarchy:
    """The files are read once in a process, unless they change."""
    paths = [Path(file).expanduser().absolute() for file in files]
    if lacking := [path for path in paths if not path.is_file()]:
        raise InputError(f"The hierarchy {lacking[0]} is not there. Name an OBO, OWL or SKOS file.")
    return _cached(tuple((path, path.stat().st_ctime_ns) for path in paths))


@lru_cache(maxsize=4)
def _cached(stamps: tuple[tuple[Path, int], ...]) -> Hierarchy:
    return Hierarchy([path for path, _ in stamps])


def _split(name: str) -> tuple[str, str]:
    parts = _IDENTIFIER.fullmatch(name)
    return (parts[1], parts[2]) if parts else ("", name)
