"""A graph as the tables that embedding and graph-network libraries take: nodes, relations and edges."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.graph.literals import read_hours, read_values
from cohortkg.graph.model import DEFAULT_GRAPH, Graph
from cohortkg.template.placeholders import XSD

__all__ = ["NumberedGraph", "number_graph"]

# Only the spellings that `write_values` and `write_hours` give: a template's constants may be anything.
_NUMBER = rf'^"-?\d+(\.\d+)?"\^\^<{XSD}(double|float|decimal|integer)>$'
_TIME = rf'^"-?\d{{4,6}}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{{1,3}})?Z"\^\^<{XSD}dateTime>$'


@dataclass(frozen=True, eq=False)
class NumberedGraph:
    """Nodes and relations are each numbered from zero. The patients come first, in the cohort's order.

    Attributes:
        nodes: The `term` in N-Triples syntax, whether it is a `patient`, and a literal's `value` or `hours`.
        relations: The `term` of each predicate.
        edges: `subject`, `predicate`, `object` and, if any is named, `graph`: a node, or -1 for the default.
    """

    nodes: pd.DataFrame
    relations: pd.DataFrame
    edges: pd.DataFrame


def number_graph(batches: Iterable[Graph]) -> NumberedGraph:
    """Number terms as they first occur, so that the size of the batches changes nothing."""
    graphs = list(batches)
    encoded = pc.dictionary_encode(pa.concat_arrays([graph.terms for graph in graphs]))
    ends = np.cumsum([len(graph.terms) for graph in graphs])
    patients, statements = [], []
    for graph, own in zip(graphs, np.split(encoded.indices.to_numpy(), ends[:-1]), strict=True):
        number = np.append(own, np.int32(DEFAULT_GRAPH))
        contexts = np.full(len(graph), DEFAULT_GRAPH) if graph.contexts is None else graph.contexts
        patients.append(number[graph.patients])
        statements.append(number[np.c_[graph.subjects, graph.objects, contexts, graph.predicates]])
    first, rows = np.concatenate(patients), np.concatenate(statements)

    nodes = pd.unique(np.r_[first, rows[:, :3].ravel()])
    nodes = nodes[nodes != DEFAULT_GRAPH]
    node_of = np.full(len(encoded.dictionary) + 1, DEFAULT_GRAPH, dtype=np.int32)
    node_of[nodes] = np.arange(len(nodes))
    relation, relations = pd.factorize(rows[:, 3])
    edges = pd.DataFrame(
        {"subject": node_of[rows[:, 0]], "predicate": relation, "object": node_of[rows[:, 1]]}
    )
    if (rows[:, 2] != DEFAULT_GRAPH).any():
        edges["graph"] = node_of[rows[:, 2]]
    named = pd.DataFrame({"term": encoded.dictionary.take(relations).to_pandas()})
    return NumberedGraph(_described(encoded.dictionary.take(nodes), len(first)), named, edges)


def _described(terms: pa.Array, patients: int) -> pd.DataFrame:
    table = pd.DataFrame({"term": terms.to_pandas(), "patient": (np.arange(len(terms)) < patients) * 1})
    for column, spelling, read in (("value", _NUMBER, read_values), ("hours", _TIME, read_hours)):
        holds = pc.match_substring_regex(terms, spelling)
        numbers = np.full(len(terms), np.nan)
        numbers[holds.to_numpy(zero_copy_only=False)] = read(terms.filter(holds))
        table[column] = numbers
    return table
