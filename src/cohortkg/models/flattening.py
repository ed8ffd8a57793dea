"""Give the tables every fact that a graph with the same `time` and ontology holds, in flat form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cohortkg.cohort import Cohort
from cohortkg.cohort.encounters import ENCOUNTER_TIMES
from cohortkg.cohort.summaries import measurement_of, repeating_features, series_statistics, summary_name
from cohortkg.graph.order import ordered_pairs
from cohortkg.models.shared_encounters import EncounterFacts, encounter_times
from cohortkg.models.table import Table
from cohortkg.ontology.interface import Meanings, directions
from cohortkg.template import TimeSetting
from cohortkg.template.layout import has_relations, has_timestamps

__all__ = ["ORDER", "Flattening", "TableColumn", "tabulate"]

# The feature of the columns that belong to two events.
ORDER = "the order of events"
_ENCOUNTERS = "the encounters"
# Timestamps imply an order, which a tree or a line cannot read off two columns. Pairs grow with the square.
_MOST_ORDERED_BY_TIME = 12
# An order that fewer patients have, or under a hundredth of a small cohort, is noise to any model.
_FEWEST_PER_ORDER = 10
_VECTOR_DIMENSIONS = 48

Integers = NDArray[np.integer]
Concept = tuple[str, str | None]


class TableColumn(NamedTuple):
    name: str
    feature: str
    is_number: bool


class _Block(NamedTuple):
    """Some cells, each with its position in `columns`."""

    patients: Integers
    positions: Integers
    values: NDArray[np.floating]
    columns: list[TableColumn]


@dataclass(frozen=True, eq=False)
class Flattening:
    """Which columns a cohort becomes. It is fitted without outcomes, and then lays out any patients alike.

    Attributes:
        repeated: The features that some patient has more than once.
        ordered: The commonest timed events, whose order is spelled out under timestamps.
        ancestors: What each concept falls under.
        vectors: By group of features, its concepts' vectors in that group's principal components.
        together: The pairs of concepts of which the table says whether they share an encounter.
    """

    time: TimeSetting
    repeated: frozenset[str]
    ordered: tuple[str, ...]
    ancestors: Mapping[Concept, Sequence[str]]
    vectors: Mapping[str, Mapping[Concept, NDArray[np.float32]]]
    together: tuple[tuple[Concept, Concept], ...] = ()
    columns: tuple[TableColumn, ...] = ()

    @classmethod
    def fit(
        cls, cohort: Cohort, time: TimeSetting = "timestamps", meanings: Meanings | None = None
    ) -> tuple["Flattening", Table]:
        meanings, rows = meanings or Meanings(), cohort.observations
        names = np.array([feature.name for feature in cohort.features], dtype=object)
        timed = rows[rows["hours"].notna() & rows["value"].isna() & rows["category"].isna()]
        patients = np.bincount(timed.drop_duplicates(["patient", "feature"])["feature"], minlength=len(names))
        commonest = np.argsort(-patients, kind="stable")[: min(_MOST_ORDERED_BY_TIME, (patients > 0).sum())]
        flattening = cls(
            time,
            frozenset(names[repeating_features(cohort)]),
            tuple(sorted(names[commonest])),
            meanings.ancestors,
            _reduced(meanings.vectors, cohort),
        )
        fewest = min(_FEWEST_PER_ORDER, len(cohort) / 100)
        if cohort.has_encounters:
            concept, concepts = _concepts(cohort)
            pairs = EncounterFacts(rows, concept, len(cohort), len(concepts)).telling_pairs(fewest)
            flattening = replace(flattening, together=tuple((concepts[a], concepts[b]) for a, b in pairs))
        blocks = list(flattening._blocks(cohort, fewest))
        columns = dict.fromkeys(block.columns[at] for block in blocks for at in np.unique(block.positions))
        flattening = replace(flattening, columns=tuple(columns))
        return flattening, flattening._table(blocks, len(cohort))

    def transform(self, cohort: Cohort) -> Table:
        """Other patients under the same columns. What the fitted cohort never had is left out."""
        return self._table(list(self._blocks(cohort, 0)), len(cohort))

    def _table(self, blocks: Sequence[_Block], patients: int) -> Table:
        place = {column: number for number, column in enumerate(self.columns)}
        columns = np.concatenate(
            [np.array([place.get(c, -1) for c in b.columns], dtype=np.int32)[b.positions] for b in blocks]
        )
        rows = np.concatenate([block.patients for block in blocks], dtype=np.int32)
        values, known = np.concatenate([block.values for block in blocks], dtype=float), columns >= 0
        cells = sparse.csr_array((values[known], (rows[known], columns[known])), (patients, len(place)))
        features, feature_names = pd.factorize(np.array([c.feature for c in self.columns], dtype=object))
        is_number = np.array([column.is_number for column in self.columns], dtype=bool)
        return Table(cells, tuple(c.name for c in self.columns), features, tuple(feature_names), is_number)

    def _blocks(self, cohort: Cohort, fewest_per_order: float) -> Iterator[_Block]:
        rows, names = cohort.observations, [feature.name for feature in cohort.features]
        if not has_timestamps(self.time):
            rows = rows.assign(**dict.fromkeys(("hours", *ENCOUNTER_TIMES), np.nan))
        repeats = np.array([name in self.repeated for name in names], dtype=bool)[rows["feature"]]
        is_quantity = rows["value"].notna().to_numpy()
        concept, concepts = _concepts(cohort)
        facts = pd.DataFrame({"patient": rows["patient"], "what": concept, "hours": rows["hours"]})
        spelled = [
            (name if level is None else f"{name} = {level}", measurement_of(name)) for name, level in concepts
        ]

        single = rows[is_quantity & ~repeats].groupby(["patient", "feature"])["value"].mean()
        yield _block(single, [TableColumn(name, measurement_of(name), True) for name in names])
        series = series_statistics(cohort, is_quantity & repeats, ordered=has_timestamps(self.time))
        for summary, values in series.items():
            yield _block(
                values, [TableColumn(summary_name(name, str(summary)), name, True) for name in names]
            )

        yield _block(facts[~is_quantity].groupby(["patient", "what"]).size(), _columns(spelled, "", False))
        yield from _times(facts, repeats, spelled)
        is_changing = repeats & (rows["category"].notna() & rows["hours"].notna()).to_numpy()
        yield from _course_of_levels(facts[is_changing], rows["feature"][is_changing], spelled)

        if has_timestamps(self.time):
            yield self._orders_by_time(facts, concepts)
        if has_relations(self.time):
            yield _orders(cohort, fewest_per_order)
        if cohort.has_encounters:
            yield from _encounters(rows)
            shared = EncounterFacts(rows, concept, len(cohort), len(concepts))
            yield from self._shared_encounters(shared, concepts, spelled, np.unique(concept[is_quantity]))
        yield from self._under_ancestors(facts, concepts)
        yield from self._pooled_vectors(facts, concepts, len(cohort))

    def _orders_by_time(self, facts: pd.DataFrame, concepts: Sequence[Concept]) -> _Block:
        """For each pair of the commonest events: 1 if the one began earlier, and -1 if the other did."""
        rank = np.array([self.ordered.index(n) if n in self.ordered else -1 for n, _ in concepts], dtype=int)
        events = facts.assign(what=rank[facts["what"]]).query("what >= 0")
        first = events.groupby(["patient", "what"])["hours"].min().unstack()
        hours = first.reindex(columns=range(len(self.ordered))).to_numpy(float)
        pairs = list(combinations(range(len(self.ordered)), 2))
        a, b = np.array(pairs, dtype=int).reshape(-1, 2).T
        signs = sparse.coo_array(np.nan_to_num(np.sign(hours[:, b] - hours[:, a])))
        names = self.ordered
        columns = [TableColumn(f"{names[a]} first, not {names[b]}", ORDER, False) for a, b in pairs]
        return _Block(first.index.to_numpy(np.int32)[signs.row], signs.col, signs.data, columns)

    def _shared_encounters(
        self,
        shared: EncounterFacts,
        concepts: Sequence[Concept],
        spelled: Sequence[tuple[str, str]],
        quantities: Integers,
    ) -> Iterator[_Block]:
        """How many encounters have both concepts of a pair, and a quantity's mean in those."""
        place = {concept: at for at, concept in enumerate(concepts)}
        pairs = [(place[a], place[b]) for a, b in self.together if a in place and b in place]
        counts, *means = shared.of_pairs(pairs)
        names = [(spelled[a][0], spelled[b][0]) for a, b in pairs]
        yield _block(
            counts, [TableColumn(f"encounters with {a} and {b}", _ENCOUNTERS, False) for a, b in names]
        )
        for side, cells in enumerate(means):
            is_quantity = np.isin([pair[side] for pair in pairs], quantities)
            columns = [
                TableColumn(f"{n[side]} in encounters with {n[1 - side]}", _ENCOUNTERS, True) for n in names
            ]
            yield _block(cells[is_quantity[cells.index.get_level_values(1)]], columns)

    def _under_ancestors(self, facts: pd.DataFrame, concepts: Sequence[Concept]) -> Iterator[_Block]:
        """An ancestor is an event that happens whenever a code below it is recorded."""
        pairs = [
            (at, name) for at, concept in enumerate(concepts) for name in self.ancestors.get(concept, ())
        ]
        if pairs:
            links = pd.DataFrame(pairs, columns=["what", "ancestor"])
            links["ancestor"], names = pd.factorize(links["ancestor"], sort=True)
            under = facts.merge(links).drop(columns="what").rename(columns={"ancestor": "what"})
            spelled = [(f"under {name}",) * 2 for name in names]
            yield _block(under.groupby(["patient", "what"]).size(), _columns(spelled, "", False))
            yield from _times(under, np.ones(len(under), dtype=bool), spelled)

    def _pooled_vectors(
        self, facts: pd.DataFrame, concepts: Sequence[Concept], count: int
    ) -> Iterator[_Block]:
        """For each group of features, the sum of the vectors of the concepts that a patient has."""
        for group, vectors in self.vectors.items():
            known = [at for at, concept in enumerate(concepts) if concept in vectors]
            if known:
                entries = np.ones(len(facts), dtype=bool), (facts["patient"], facts["what"])
                has = sparse.csr_array(entries, (count, len(concepts)))[:, known]
                pooled = sparse.coo_array(has @ np.array([vectors[concepts[at]] for at in known]))
                name = f"{group} vectors"
                columns = [TableColumn(f"{name}, {axis}", name, False) for axis in range(pooled.shape[1])]
                yield _Block(pooled.row, pooled.col, pooled.data, columns)


def tabulate(cohort: Cohort, time: TimeSetting = "timestamps", meanings: Meanings | None = None) -> Table:
    """A cohort as one row per patient. `Flattening` can lay out further patients alike."""
    return Flattening.fit(cohort, time, meanings)[1]


def _concepts(cohort: Cohort) -> tuple[Integers, list[Concept]]:
    """Each observation's concept, as a position in the list that follows."""
    rows = cohort.observations
    levels = [None, *rows["category"].cat.categories]
    keys = (
        rows["feature"].to_numpy(np.int64) * len(levels) + rows["category"].cat.codes.to_numpy(np.int64) + 1
    )
    concept, distinct = pd.factorize(keys, sort=True)
    return concept, [
        (cohort.features[key // len(levels)].name, levels[key % len(levels)]) for key in distinct
    ]


def _columns(spelled: Sequence[tuple[str, str]], suffix: str, is_number: bool) -> list[TableColumn]:
    return [TableColumn(name + suffix, feature, is_number) for name, feature in spelled]


def _block(cells: pd.Series, columns: list[TableColumn]) -> _Block:
    """From values indexed by patient and position in `columns`. NaN is no cell."""
    cells = cells.dropna()
    patients, positions = (cells.index.get_level_values(level).to_numpy(np.int32) for level in (0, 1))
    return _Block(patients, positions, cells.to_numpy(float), columns)


def _times(
    facts: pd.DataFrame, repeats: NDArray[np.bool_], spelled: Sequence[tuple[str, str]]
) -> Iterator[_Block]:
    """When each concept was first recorded and, if it can repeat, when last."""
    keys, is_timed = ["patient", "what"], facts["hours"].notna().to_numpy()
    yield _block(facts[is_timed].groupby(keys)["hours"].min(), _columns(spelled, ", hours", True))
    yield _block(
        facts[is_timed & repeats].groupby(keys)["hours"].max(), _columns(spelled, ", last hours", True)
    )


def _course_of_levels(
    facts: pd.DataFrame, features: pd.Series, spelled: Sequence[tuple[str, str]]
) -> Iterator[_Block]:
    """A repeated category's first and last level. Levels recorded at the same time share that place."""
    hours = facts["hours"].groupby([facts["patient"], features])
    for suffix, end in ((", first", "min"), (", last", "max")):
        at_end = facts[facts["hours"] == hours.transform(end)].groupby(["patient", "what"]).size()
        yield _block(at_end.clip(upper=1), _columns(spelled, suffix, False))


def _encounters(rows: pd.DataFrame) -> Iterator[_Block]:
    counts = rows.assign(position=0).dropna(subset="encounter").groupby(["patient", "position"])["encounter"]
    yield _block(counts.nunique(), [TableColumn("encounters", _ENCOUNTERS, False)])
    times = encounter_times(rows)
    columns = [TableColumn(f"encounters, {name}", _ENCOUNTERS, True) for name in times]
    yield _block(times.set_axis(range(len(columns)), axis=1).stack(), columns)


def _orders(cohort: Cohort, fewest: float) -> _Block:
    """How often each event came before each other, as the graph's order relations say."""
    names, rows = [feature.name for feature in cohort.features], cohort.observations
    earlier, later = ordered_pairs(cohort)
    feature = rows["feature"].to_numpy(np.int64)
    pairs = pd.DataFrame({"patient": rows["patient"].to_numpy()[earlier]})
    counts = pairs.assign(pair=feature[earlier] * len(names) + feature[later]).value_counts(sort=False)
    counts = counts[counts.groupby("pair").transform("size") >= fewest]
    position, distinct = pd.factorize(counts.index.get_level_values("pair"), sort=True)
    named = [(names[pair // len(names)], names[pair % len(names)]) for pair in distinct]
    columns = [TableColumn(f"{a} before {b}", ORDER, False) for a, b in named]
    return _Block(
        counts.index.get_level_values("patient").to_numpy(), position, counts.to_numpy(float), columns
    )


def _reduced(
    vectors: Mapping[Concept, NDArray[np.float32]], cohort: Cohort
) -> dict[str, dict[Concept, NDArray[np.float32]]]:
    """Pooling tells nothing new unless it has fewer dimensions than concepts, so each group keeps half."""
    group_of = {feature.name: feature.group for feature in cohort.features}
    reduced = {}
    for group in sorted({group_of[name] for name, _ in vectors}):
        members = [concept for concept in vectors if group_of[concept[0]] == group]
        if dimensions := min(_VECTOR_DIMENSIONS, len(members) // 2):
            own = directions(np.array([vectors[concept] for concept in members]), dimensions)
            reduced[str(group)] = dict(zip(members, own, strict=True))
    return reduced
