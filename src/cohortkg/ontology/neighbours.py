"""Which terms an ontology arm puts together."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from cohortkg.cohort import Cohort
from cohortkg.cohort.codes import code_of
from cohortkg.errors import InputError, some_of
from cohortkg.ontology.ancestors import Ancestors
from cohortkg.ontology.interface import Ontology, centred
from cohortkg.ontology.nodes import Node, Nodes
from cohortkg.template import Template, TimeSetting
from cohortkg.template.ontology import read_ontology

__all__ = ["neighbours"]

_ROWS_AT_ONCE = 256


def neighbours(
    ontology: Ontology,
    cohort: Cohort,
    template: Template,
    *,
    time: TimeSetting = "timestamps",
    of: Sequence[str] = (),
    k: int = 5,
    whole_ontology: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The `k` nearest others of each shared node, by the cosine of centred vectors or of sets of ancestors.

    Nodes with one label, as a code and the literal that names it, are listed once.

    Args:
        of: Only the nodes whose label or IRI holds one of these texts, in any letter case.
        whole_ontology: Whether to add the terms of the arm's ontology files that the graph does not use.

    Returns:
        Columns `term`, `label`, `rank`, `neighbour`, `neighbour_label` and `similarity`.
    """
    if k < 1:
        raise InputError(f"k={k} should be 1 or more.")
    files: list[Path] = [*template.ontologies, *getattr(ontology, "files", ())]
    known = Nodes(cohort, template, time, files)
    listed = sorted(known, key=lambda node: (node.concept is None, node.iri is None))
    if whole_ontology:
        listed += [known[f"<{iri}>"] for file in files for iri in read_ontology(file).entries]
    nodes = list({node.label or node.term: node for node in reversed(listed)}.values())
    nodes.sort(key=lambda node: (node.label.casefold(), node.term))
    wanted = np.array([not of or _matches(node, of) for node in nodes], dtype=bool)
    if not wanted.any():
        labels = some_of((node.label for node in nodes if node.label), 8)
        raise InputError(
            f"No shared node has {some_of(map(repr, of))} in its label or IRI. Labels: {labels}."
        )

    if isinstance(ontology, Ancestors):
        points = _ancestor_sets(ontology, nodes, cohort)
    else:
        points = _centred(ontology.vectors([node.term for node in nodes], cohort, template, time, seed))
    lengths = np.sqrt((points * points).sum(axis=1))
    rows, asked = [], np.flatnonzero(wanted & (lengths > 0))
    for block in np.split(asked, range(_ROWS_AT_ONCE, len(asked), _ROWS_AT_ONCE)):
        products = points[block] @ points.T
        for own, row in zip(
            block, products.toarray() if sparse.issparse(products) else products, strict=True
        ):
            others = np.flatnonzero((row != 0) & (np.arange(len(row)) != own))
            cosines = row[others] / (lengths[others] * lengths[own])
            for rank, at in enumerate(np.argsort(-cosines, kind="stable")[:k], start=1):
                node, other = nodes[own], nodes[others[at]]
                rows.append((node.term, node.label, rank, other.term, other.label, float(cosines[at])))
    return pd.DataFrame(rows, columns=["term", "label", "rank", "neighbour", "neighbour_label", "similarity"])


def _matches(node: Node, texts: Sequence[str]) -> bool:
    name = node.term.removeprefix("<").removesuffix(">")
    return any(text.casefold() in known.casefold() for text in texts for known in (node.label, name))


def _centred(vectors: np.ndarray | None) -> np.ndarray:
    """As `rgcn` takes them. Raw label vectors mostly point one way."""
    if vectors is None:
        raise InputError("Random vectors have no neighbours worth showing. Choose another ontology=.")
    return centred(vectors)


def _ancestor_sets(ontology: Ancestors, nodes: Sequence[Node], cohort: Cohort) -> sparse.csr_array:
    lineages = ontology.lineages(cohort)
    codes = [code_of(node.concept.feature, node.concept.category) if node.concept else None for node in nodes]
    pairs = [(row, str(ancestor)) for row, code in enumerate(codes) if code for ancestor in lineages[code]]
    columns, ancestors = pd.factorize(np.array([ancestor for _, ancestor in pairs], dtype=object))
    rows = np.array([row for row, _ in pairs], dtype=int)
    return sparse.csr_array((np.ones(len(pairs)), (rows, columns)), (len(nodes), len(ancestors)))
