"""A graph as the tables that embedding and graph-network libraries take: nodes, relations and edges."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortkg.graph.literals import parse_hours, parse_values
from cohortkg.graph.model import DEFAULT_GRAPH, Graph

if TYPE_CHECKING:
    from torch_geometric.data import Data

__all__ = ["NumberedGraph", "number_graph"]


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

    def to_pyg(self) -> "Data":
        """The same tables as a PyTorch Geometric `Data`, with edges from subject to object."""
        import torch
        from torch_geometric.data import Data

        data = Data(
            edge_index=torch.tensor(self.edges[["subject", "object"]].to_numpy(np.int64).T).contiguous(),
            edge_type=torch.tensor(self.edges["predicate"].to_numpy(np.int64)),
            value=torch.tensor(self.nodes["value"].to_numpy()),
            hours=torch.tensor(self.nodes["hours"].to_numpy()),
            patient_index=torch.tensor(np.flatnonzero(self.nodes["patient"])),
            terms=self.nodes["term"].tolist(),
            relations=self.relations["term"].tolist(),
            num_nodes=len(self.nodes),
        )
        if "graph" in self.edges:
            data.edge_graph = torch.tensor(self.edges["graph"].to_numpy(np.int64))
        return data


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
    return pd.DataFrame(
        {
            "term": terms.to_pandas(),
            "patient": (np.arange(len(terms)) < patients) * 1,
            "value": parse_values(terms),
            "hours": parse_hours(terms),
        }
    )
