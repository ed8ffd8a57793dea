"""Match a graph's patients with their labels, which are read by the rules of any other table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg.cohort import Dataset, Exclusion
from cohortkg.cohort.table import ColumnSpec
from cohortkg.cohort.table.assemble import assemble
from cohortkg.cohort.table.columns import resolve_patients
from cohortkg.cohort.table.input_table import read_table
from cohortkg.errors import InputError, some_of
from cohortkg.files import Cells, frame_cells
from cohortkg.files.column import Column
from cohortkg.graph import Graph, PatientGraph
from cohortkg.graph.model import Mask, Numbers
from cohortkg.graph.property_paths import steps_of
from cohortkg.rdf.normalising import listed_triples
from cohortkg.rdf.patients import listed_nodes, other_patients, stated_patients
from cohortkg.rdf.settings import GraphCohortFile
from cohortkg.rdf.wording import term_texts

__all__ = ["Labelled", "find_labelled"]

log = logging.getLogger(__name__)

# A table must have a feature. No column of the user's has this name, as those are stripped.
_PLACEHOLDER = "listed "


@dataclass(frozen=True, eq=False)
class Labelled:
    """A graph with all its patients, and those of them who enter the cohort.

    Attributes:
        identifiers: For each of the graph's patients, the labels file's text, or else the IRI.
        dataset: Has the outcome, groups, follow-up and held-apart columns, but none of the graph's features.
        outcome_path: The path from which the outcome was read, if there is no labels file.
    """

    graph: PatientGraph
    identifiers: tuple[str, ...]
    dataset: Dataset
    outcome_path: str | None = None

    def excluding(self, patients: Mask, reason: str) -> "Labelled":
        """`patients` has an entry for each of the graph's."""
        names = np.array(self.identifiers, dtype=object)[patients]
        return replace(self, dataset=_excluding(self.dataset, names, reason))


def find_labelled(
    graph: Graph,
    labels: str | Path | pd.DataFrame | None,
    spec: GraphCohortFile,
    landmark: float | None,
    missing: Sequence[str],
) -> Labelled:
    whole, stated = PatientGraph.from_graph(graph), stated_patients(graph, spec)
    if labels is None:
        return _from_triples(whole, stated, spec, landmark, missing)
    cells = read_table(labels, spec.of_labels, "cohort.", "labels")
    # `build` writes each patient's identifier first, and then the IRI.
    first = "iri" if list(cells.columns)[:2] == ["patient", "iri"] else next(iter(cells.columns))
    iris = Column.of(cells, cells.require(spec.id or first, "cohort.id"))
    iris.refuse(iris.blank, "is no IRI. Fill it in, or delete the row.")
    nodes = listed_nodes(graph, iris.texts.tolist())
    if (nodes < 0).all():
        example = graph.texts(graph.subjects[:1] if stated is None else stated[:1])
        iris.refuse(
            nodes < 0,
            f"is not in the graph, and nor is any other. This column must hold the patients' IRIs, which "
            f"cohort.id=COLUMN can name. The graph has nodes such as {''.join(example) or 'none'}.",
        )
    is_repeated = (iris.counts > 1) | (pd.Index(nodes).duplicated() & (nodes >= 0))
    iris.refuse(is_repeated, "is listed more than once. Give each patient one row.")

    names, found = iris.texts.to_numpy(object), nodes[nodes >= 0]
    dataset = _excluding(_dataset(cells, iris, spec, landmark, missing), names[nodes < 0], "not in the graph")
    others = other_patients(graph, found) if stated is None else np.setdiff1d(stated, found)
    if len(others):
        log.warning(f"Left out, with no label: {len(others):,} ({some_of(_iris(graph, others))}).")
        dataset = replace(dataset, exclusions=(Exclusion("no label", len(others)), *dataset.exclusions))
    identifiers = (*names[nodes >= 0], *_iris(graph, others))
    return Labelled(whole.with_patients(np.r_[found, others].astype(np.int32)), identifiers, dataset)


def _from_triples(
    whole: PatientGraph,
    patients: Numbers | None,
    spec: GraphCohortFile,
    landmark: float | None,
    missing: Sequence[str],
) -> Labelled:
    path = spec.outcome
    if path and ":" not in path:
        raise InputError(f"cohort.outcome={path} names a column, so give the file: cohort.labels=FILE.")
    if patients is None and path:
        first = steps_of(path)[0] if path.startswith(("<", "^")) or "//" not in path else path
        ends = whole.objects if first.startswith("^") else whole.subjects
        patients = np.unique(ends[listed_triples(whole, [first], "outcome")])
        patients = np.union1d(patients, other_patients(whole, patients))
    if patients is None:
        raise InputError(
            "Say who the patients are: with cohort.labels=FILE, whose first column holds their IRIs, with "
            "cohort.patient_class=IRI, or with cohort.patient_predicate=IRI."
        )
    graph = whole.with_patients(patients.astype(np.int32))
    frame = pd.DataFrame({"iri": _iris(graph, patients)})
    if path:
        triples = listed_triples(graph, [path], "outcome") & graph.private[graph.subjects]
        texts = pd.Series(graph.objects[triples], graph.records[graph.subjects[triples]])
        texts = texts.map(term_texts(graph, texts.unique().tolist()))
        if len(several := texts.index[texts.groupby(level=0).transform("nunique") > 1].unique()):
            raise InputError(
                f"cohort.outcome={path} gives several outcomes for {some_of(frame['iri'][several])}."
            )
        frame[path] = texts.groupby(level=0).first().reindex(frame.index, fill_value="")
    cells = frame_cells(frame, "the graph")
    return Labelled(
        graph, tuple(frame["iri"]), _dataset(cells, Column.of(cells, "iri"), spec, landmark, missing), path
    )


def _dataset(
    cells: Cells, iris: Column, spec: GraphCohortFile, landmark: float | None, missing: Sequence[str]
) -> Dataset:
    roles = {cells.find(name) for name in (iris.name, spec.outcome, spec.group, spec.follow_up) if name}
    others = [name for name in cells.columns if name not in roles]
    columns = dict.fromkeys(others, ColumnSpec(type="ignore", identifier=False))
    columns[_PLACEHOLDER] = ColumnSpec(type="event", baseline=True, identifier=False)
    filled = {**cells.columns, _PLACEHOLDER: pa.array(["yes"] * len(cells.rows), pa.large_string())}
    table_spec = spec.of_labels.model_copy(
        update={"id": iris.name, "columns": spec.of_labels.columns | columns}
    )
    table = resolve_patients(replace(cells, columns=filled), table_spec, {}, missing)
    return replace(assemble(table, None, landmark=landmark, repeated="single"), left_out={})


def _excluding(dataset: Dataset, names: np.ndarray, reason: str) -> Dataset:
    patients = pd.Index(dataset.cohort.patients)
    if (is_out := patients.isin(names)).any():
        log.warning(f"Left out, {reason}: {is_out.sum():,} ({some_of(patients[is_out])}).")
    return dataset.excluding(is_out, reason)


def _iris(graph: Graph, nodes: Numbers) -> list[str]:
    return [text.removeprefix("<").removesuffix(">") for text in graph.texts(nodes)]
