"""Graphs made wrong on purpose, to measure what the accidents of a published study do to its scores.

The checks know nothing of these settings. They meet a faulty graph as they would meet a user's.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg.errors import InputError
from cohortkg.graph import Graph
from cohortkg.graph.model import DEFAULT_GRAPH
from cohortkg.template import Template
from cohortkg.template.placeholders import BASE, escape

__all__ = ["Fault", "faulty_template", "with_outcome_edges"]

Fault = Literal["values_dropped", "generic_age_edge", "outcome_edge"]


def faulty_template(template: Template, faults: Collection[Fault]) -> Template:
    """The template with those of the faults that lie in its patterns."""
    patterns = dict(template.patterns)
    if "generic_age_edge" in faults:
        own, generic = (
            {triple.predicate for triple in patterns.get(name, ()) if triple.subject == template.patient}
            for name in ("quantity.age", "quantity")
        )
        if len(own) != 1 or len(generic) != 1 or own == generic:
            raise InputError(
                "The fault generic_age_edge needs a schema that links age to the patient by an edge of its "
                f"own, as sphn does. {template.name} does not; leave the fault out."
            )
        (predicate,) = generic
        patterns["quantity.age"] = tuple(
            triple._replace(predicate=predicate) if triple.subject == template.patient else triple
            for triple in patterns["quantity.age"]
        )
    if "values_dropped" in faults:
        patterns = {
            name: tuple(triple for triple in triples if "value" not in triple.placeholders)
            for name, triples in patterns.items()
        }
    return replace(template, patterns=patterns) if faults else template


def with_outcome_edges(graph: Graph, outcomes: Collection[str]) -> Graph:
    """Link each of the graph's patients to a shared node for their class of the outcome."""
    choice, classes = pd.factorize(np.array(list(outcomes), dtype=object), sort=True)
    terms = [f"<{BASE}fault#hasOutcome>", *(f"<{BASE}fault/class/{escape(c, in_iri=True)}>" for c in classes)]
    predicates = np.full(len(choice), len(graph.terms), dtype=np.int32)
    default = np.full_like(predicates, DEFAULT_GRAPH)
    return replace(
        graph,
        terms=pa.concat_arrays([graph.terms, pa.array(terms, pa.large_string())]),
        subjects=np.r_[graph.subjects, graph.patients],
        predicates=np.r_[graph.predicates, predicates],
        objects=np.r_[graph.objects, predicates + 1 + choice.astype(np.int32)],
        contexts=None if graph.contexts is None else np.r_[graph.contexts, default],
        shared=np.r_[graph.shared, np.ones(len(terms), dtype=bool)],
    )
