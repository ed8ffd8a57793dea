"""The network with each node's community, Fiedler value and side, for other tools."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg.communities.analysis import Analysis
from cohortkg.graph import build_graph, write_graph
from cohortkg.storage import atomic_path, remove
from cohortkg.template import load_shipped
from cohortkg.template.placeholders import BASE, XSD, Concept

__all__ = ["EXPORTED_FILES", "EXPORTS", "Export", "write_exports"]

Export = Literal["rdf", "graphml", "neo4j"]
EXPORTS: tuple[Export, ...] = get_args(Export)

_NEO4J_FILES = ("patients.csv", "diseases.csv", "has_disease.csv")
EXPORTED_FILES = ("graph.nt", "graph.graphml", *(f"neo4j/{name}" for name in _NEO4J_FILES))
_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"


def write_exports(analysis: Analysis, folder: Path, formats: Collection[Export]) -> None:
    """Write these formats, and remove the others, which would describe an earlier run."""
    for name in EXPORTED_FILES:
        remove(folder / name)
    if "rdf" in formats:
        _write_rdf(analysis, folder / "graph.nt")
    if "graphml" in formats:
        _write_graphml(analysis, folder / "graph.graphml")
    if "neo4j" in formats:
        _write_neo4j(analysis, folder / "neo4j")


def _write_rdf(analysis: Analysis, path: Path) -> None:
    """The `bipartite` schema's graph, plus each node's type, `community`, `fiedlerValue` and `side`."""
    cohort = analysis.network.to_cohort()
    graph = build_graph(cohort, load_shipped("bipartite"), time="none")
    concepts = [f"<{Concept(i, feature, feature.label).iri}>" for i, feature in enumerate(cohort.features)]
    subjects = np.concatenate([graph.patients, graph.numbers(concepts)])
    nodes = analysis.nodes()
    values = {
        _TYPE: nodes["kind"].map(lambda kind: f"<{BASE}terms#{kind.title()}>"),
        f"<{BASE}terms#community>": nodes["community"].map(lambda number: f'"{number}"^^<{XSD}integer>'),
        f"<{BASE}terms#fiedlerValue>": nodes["fiedler"].dropna().map(lambda x: f'"{x!r}"^^<{XSD}double>'),
        f"<{BASE}terms#side>": nodes.loc[nodes["side"] != "", "side"].map(lambda side: f'"{side}"'),
    }
    predicates = [predicate for predicate, column in values.items() for _ in range(len(column))]
    objects = [text for column in values.values() for text in column]
    fresh = pd.Index([*values, *objects]).unique()
    fresh = fresh[graph.numbers(fresh.tolist()) < 0]
    graph = replace(
        graph,
        terms=pa.concat_arrays([graph.terms, pa.array(fresh.tolist(), pa.large_string())]),
        shared=np.concatenate([graph.shared, np.ones(len(fresh), dtype=bool)]),
    )
    annotated = replace(
        graph,
        subjects=np.concatenate([graph.subjects, *(subjects[column.index] for column in values.values())]),
        predicates=np.concatenate([graph.predicates, graph.numbers(predicates)]),
        objects=np.concatenate([graph.objects, graph.numbers(objects)]),
    )
    # No outcome is predicted from these diseases, so none of their names is a leak.
    write_graph(annotated, path, allow=["leakage"])


def _write_graphml(analysis: Analysis, path: Path) -> None:
    """Undirected, for Gephi, Cytoscape or NetworkX."""
    graph = analysis.network.to_igraph()
    # Readers take `id` for GraphML's own numbering of nodes, and show `label`.
    for column, values in analysis.nodes().rename(columns={"id": "identifier", "name": "label"}).items():
        graph.vs[column] = values.tolist()
    with atomic_path(path) as partial:
        graph.write_graphml(str(partial))


def _write_neo4j(analysis: Analysis, folder: Path) -> None:
    """Files for `neo4j-admin database import`. Patients and diseases have separate identifier spaces."""
    nodes, edges = analysis.nodes(), analysis.network.edges
    labels = nodes["kind"].str.title() + ";Community" + nodes["community"].astype(str)
    labels += (";Side" + nodes["side"]).where(nodes["side"] != "", "")
    table = nodes.assign(side=nodes["side"].where(nodes["side"] != ""), kind=labels).rename(
        columns={
            "kind": ":LABEL",
            "degree": "degree:int",
            "community": "community:int",
            "fiedler": "fiedler:double",
        }
    )
    table = table[[*table.columns[1:], ":LABEL"]]
    ids = nodes["id"].to_numpy()
    tables = (
        table[nodes["kind"] == "patient"].drop(columns="name").rename(columns={"id": "id:ID(Patient)"}),
        table[nodes["kind"] == "disease"].rename(columns={"id": "id:ID(Disease)"}),
        pd.DataFrame(
            {
                ":START_ID(Patient)": ids[edges[:, 0]],
                ":END_ID(Disease)": ids[edges[:, 1]],
                ":TYPE": "HAS_DISEASE",
            }
        ),
    )
    for name, rows in zip(_NEO4J_FILES, tables, strict=True):
        # Not `write_csv`: the importer would keep its apostrophes. An empty field is no property.
        with atomic_path(folder / name) as partial:
            rows.to_csv(partial, index=False, lineterminator="\n", encoding="utf-8")
