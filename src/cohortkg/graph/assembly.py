"""Fill the triples of patterns for many rows at once, and put them together as a graph."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.graph.grouping import groups_of
from cohortkg.graph.model import DEFAULT_GRAPH, Graph, Numbers, Positions
from cohortkg.template import Term, Triple
from cohortkg.template.terms import RDF_TYPE

__all__ = ["Assembly", "Fill", "Filling", "spelled"]

# The distinct texts of a placeholder, and which of them each row has.
Filling = tuple[pa.Array, Positions]
# Takes a placeholder, and the term that holds it.
Fill = Callable[[str, Term], Filling]


def spelled(term: Term, fillings: Mapping[str, pa.Array]) -> pa.Array:
    """A term with each row's text in the place of each placeholder."""
    text, *fixed = (pa.scalar(piece, pa.large_string()) for piece in term.pieces[::2])
    for placeholder, following in zip(term.pieces[1::2], fixed, strict=True):
        # The filling is passed as the separator, as Arrow joins two parts far faster than three.
        text = pc.binary_join_element_wise(text, following, fillings[placeholder])
    return text if fixed else pa.array([term.text], pa.large_string())


class _Entry(NamedTuple):
    """The distinct texts that a term has in one block.

    Attributes:
        starts: Each text begins with one of these.
        is_own: Whether they are nodes of observations that are in no other block.
    """

    term: Term
    texts: pa.Array
    starts: set[str]
    is_own: bool


class Assembly:
    """Collects columns of triples. Until `finish`, one text may have several numbers."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._count = 0
        self._columns: list[Sequence[Positions]] = []
        self._places: list[Positions] = []
        self._may_repeat: list[bool] = []

    def block(self, owner: Positions, rank: Positions, fill: Fill, *, owns_rows: bool = False) -> "_Block":
        """Rows that all get the same triples. They must be in order of patient, then of `rank`.

        Args:
            owns_rows: Whether each row is an observation, and no other such block has it.
        """
        return _Block(self, owner.astype(np.int64) << 32 | rank, fill, owns_rows=owns_rows)

    def register(self, entry: _Entry) -> int:
        """The number of the entry's first text. The others follow it."""
        self._entries.append(entry)
        self._count += len(entry.texts)
        return self._count - len(entry.texts)

    def append(self, columns: Sequence[Positions], places: Positions, *, may_repeat: bool) -> None:
        self._columns.append(columns)
        self._places.append(places)
        self._may_repeat.append(may_repeat)

    def finish(self, patients: Positions, prefixes: dict[str, str]) -> Graph:
        terms, number = self._distinct_terms()
        shared = np.zeros(len(terms), dtype=bool)
        shared[number[self._texts_of([entry.term.is_shared for entry in self._entries])]] = True

        number, none = np.append(number, np.int32(DEFAULT_GRAPH)), np.empty(0, np.int64)
        has_contexts = any(contexts[0] != DEFAULT_GRAPH for *_, contexts in self._columns)
        columns = [
            number[np.concatenate([none, *(own[position] for own in self._columns)])]
            for position in range(3 + has_contexts)
        ]
        order = np.argsort(np.concatenate([none, *self._places]), kind="stable")
        may_repeat = np.repeat(np.array(self._may_repeat, bool), [*map(len, self._places)])[order]
        suspects, is_kept = np.flatnonzero(may_repeat), ~may_repeat
        is_kept[suspects[groups_of(*(column[order[suspects]] + 1 for column in columns))[1]]] = True
        order = order[is_kept]
        subjects, predicates, objects, *contexts = (column[order] for column in columns)
        named = contexts[0] if contexts else None
        return Graph(terms, subjects, predicates, objects, named, number[patients], shared, prefixes)

    def _texts_of(self, chosen: list[bool]) -> Positions:
        """The numbers of all the texts of some entries."""
        return np.flatnonzero(np.repeat(chosen, [len(entry.texts) for entry in self._entries]))

    def _distinct_terms(self) -> tuple[pa.Array, Numbers]:
        """Each text once, in order of appearance, and the position there of every text."""
        # Hashing is the cost. Most texts are spared it, as nodes of observations that nothing else can spell.
        nodes = {entry.term for entry in self._entries if entry.is_own}
        unique = {node for node in nodes if not self._has_rival(node)}
        is_hashed = [entry.term not in unique for entry in self._entries]
        hashed = self._texts_of(is_hashed)
        candidates = pa.concat_arrays([entry.texts for entry in compress(self._entries, is_hashed)])
        ids, firsts = groups_of(pc.dictionary_encode(candidates).indices.to_numpy())
        is_first = np.ones(self._count, dtype=bool)
        is_first[hashed] = False
        is_first[hashed[firsts]] = True
        number = np.cumsum(is_first, dtype=np.int32) - 1
        number[hashed] = number[hashed[firsts]][ids]
        columns = [entry.texts for entry in self._entries]
        masks = np.split(is_first, np.cumsum([*map(len, columns)])[:-1])
        kept = [
            texts if mask.all() else texts.filter(mask) for texts, mask in zip(columns, masks, strict=True)
        ]
        return pa.concat_arrays(kept), number

    def _has_rival(self, node: Term) -> bool:
        """Whether another term, or a block that does not own its rows, may spell one of a node's texts."""
        own = node.pieces[0]
        return any(
            start.startswith(own) or own.startswith(start)
            for entry in self._entries
            if not (entry.is_own and entry.term == node)
            for start in entry.starts
        )


class _Block:
    def __init__(self, triples: Assembly, places: Positions, fill: Fill, *, owns_rows: bool) -> None:
        self._triples, self._places, self._fill, self._owns_rows = triples, places, fill, owns_rows
        self._known: dict[Term | None, Positions] = {None: np.broadcast_to(DEFAULT_GRAPH, len(places))}
        self._spellings: dict[Term, set[str]] = {}
        self._choices: dict[str, Positions] = {}
        self._groupings: dict[frozenset[str], tuple[Positions, Positions]] = {
            frozenset(): (np.zeros(len(places), dtype=np.int64), np.arange(1))
        }
        if owns_rows:
            self._groupings[frozenset({"observation"})] = (np.arange(len(places)),) * 2

    def add(self, triples: Sequence[Triple]) -> None:
        # What is said of one node stands together, which Turtle abbreviates.
        descriptions = defaultdict(list)
        for triple in triples if len(self._places) else ():
            descriptions[triple.context, triple.subject].append(triple)
        for described in descriptions.values():
            described.sort(key=lambda triple: triple.predicate.text != RDF_TYPE)
            columns = [[self.numbers(term) for term in triple] for triple in described]
            for triple, numbers in zip(described, columns, strict=True):
                # A triple that mentions no node of the observation can come from several of them.
                is_common = "observation" not in triple.placeholders
                rows = self._grouping(triple.placeholders)[1] if is_common else slice(None)
                may_repeat = (
                    is_common
                    or triple.subject.is_shared
                    or any(other != triple and self._may_coincide(triple, other) for other in described)
                )
                self._triples.append(
                    [own[rows] for own in numbers], self._places[rows], may_repeat=may_repeat
                )

    def _may_coincide(self, first: Triple, second: Triple) -> bool:
        """As `var:code` and `var:concept` do for a feature without a code."""
        return all(
            one == other or not self._spellings.get(one, set()).isdisjoint(self._spellings.get(other, ()))
            for one, other in ((first.predicate, second.predicate), (first.object, second.object))
        )

    def numbers(self, term: Term | None) -> Positions:
        if term is not None and term not in self._known:
            texts, choice = self._texts(term)
            if term.is_shared:
                self._spellings[term] = set(texts.to_pylist())
            starts = self._spellings.get(term, {term.pieces[0]})
            is_own = self._owns_rows and term.placeholders == {"observation"}
            self._known[term] = self._triples.register(_Entry(term, texts, starts, is_own)) + choice
        return self._known[term]

    def _texts(self, term: Term) -> Filling:
        texts = {}
        for placeholder in term.placeholders:
            texts[placeholder], self._choices[placeholder] = self._fill(placeholder, term)
        choice, examples = self._grouping(term.placeholders)
        fillings = {name: texts[name].take(self._choices[name][examples]) for name in texts}
        return spelled(term, fillings), choice

    def _grouping(self, placeholders: frozenset[str]) -> tuple[Positions, Positions]:
        """Group the rows that fill some placeholders alike: each row's group, and each group's first row."""
        if placeholders not in self._groupings:
            self._groupings[placeholders] = groups_of(*(self._choices[name] for name in placeholders))
        return self._groupings[placeholders]
