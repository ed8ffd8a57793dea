"""An excerpt must give the verdict and the counts of the whole graph, in any SHACL engine."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pyshacl
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st
from rdflib.namespace import SH

from cohortkg.checks.excerpts import RUN, Excerpt, built_in_shapes, run_on_excerpt
from cohortkg.checks.landmarks import Landmarks
from cohortkg.checks.leakage import leakage_excerpt
from cohortkg.checks.needed import file_contents
from cohortkg.checks.reach import reach_excerpt
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import PatientGraph, build_graph
from cohortkg.graph.outcomes import find_outcome_terms
from cohortkg.graph.terms import CKG
from cohortkg.template import load_template

XSD = "http://www.w3.org/2001/XMLSchema#"


@cache
def built(name, patients=5):
    cohort, template = generate_stays(60).cohort.select_patients(np.arange(patients)), load_template(name)
    return PatientGraph.from_graph(build_graph(cohort, template, "both"))


def whole(graph, facts):
    return Excerpt(
        graph, [*facts, *((p, f"<{CKG.patientIn}>", f"<{RUN}>") for p in graph.texts(graph.patients))]
    )


def summary(excerpt):
    return [
        (shape.name, shape.examined, shape.failing) for shape in run_on_excerpt(excerpt, "leakage").shapes
    ]


def damaged(graph, seed):
    """Lose some triples and point others elsewhere."""
    random = np.random.default_rng(seed)
    objects = graph.objects.copy()
    objects[random.integers(len(graph), size=12)] = random.choice(np.r_[graph.subjects, graph.objects], 12)
    return replace(graph, objects=objects).select(random.random(len(graph)) > 0.03)


def distinct(graph):
    columns = np.c_[graph.subjects, graph.predicates, graph.objects]
    return graph.select(np.unique(columns, axis=0, return_index=True)[1])


def plain_pyshacl(excerpt, check):
    # Otherwise rdflib drops the zone of a date as it parses.
    with patch("rdflib.NORMALIZE_LITERALS", False):
        data = rdflib.Graph().parse(data=b"".join(excerpt.lines()), format="nt")
    report = pyshacl.validate(data, shacl_graph=built_in_shapes(check))[1]
    return {value.n3() for value in report.objects(None, SH.value)}


def ours(excerpt, check):
    return {failure.value for shape in run_on_excerpt(excerpt, check).shapes for failure in shape.failures}


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), hour=st.integers(0, 23))
def test_leakage_counts_equal_those_of_the_whole_graph(seed, hour):
    graph = distinct(damaged(built("caresm"), seed))
    listed = graph.texts(np.random.default_rng(seed).choice(np.flatnonzero(~graph.is_literal), 3))
    landmarks = Landmarks([f"2000-01-01T{hour:02}:00:00Z"])
    excerpt = leakage_excerpt(graph, find_outcome_terms(graph, graph.shared, listed=listed), landmarks)
    assert summary(excerpt) == summary(whole(graph, excerpt.facts))


@pytest.mark.parametrize("layers", [3, 4])
def test_both_engines_agree_on_reach(layers):
    graph = built("caresm", 1)
    excerpt = reach_excerpt(graph, file_contents(graph, "toward", load_template("caresm"), ()), layers)
    assert plain_pyshacl(excerpt, "reach") == ours(excerpt, "reach")
    assert bool(ours(excerpt, "reach")) == (layers == 3)


@pytest.mark.parametrize(
    ("landmark", "early", "late"),
    [
        (
            "2024-03-02T00:00:00Z",
            ["2024-03-01T23:59:59.999Z", "2024-03-02T00:30:00+01:00", "2024-03-01T09:59:00", "2024-03-01Z"],
            [
                "2024-03-02T00:00:00Z",
                "2024-03-01T23:30:00-01:00",
                "2024-03-01T10:00:00",
                "2024-03-01",
                "2024",
            ],
        ),
        (
            "2024-03-02T12:00:00",
            ["2024-03-02T11:59:59", "2024-03-01", "2024-03-01T21:59:00Z", "2023", "2024-02"],
            ["2024-03-02T12:00:00", "2024-03-02", "2024-03-01T22:00:00Z", "2024-03", "2024-13-45T00:00:00"],
        ),
    ],
)
def test_both_engines_agree_on_dates_zones_and_outcomes(planted, landmark, early, late):

    def literal(text):
        kind = "dateTime" if "T" in text else {4: "gYear", 7: "gYearMonth"}.get(len(text), "date")
        return f'"{text}"^^<{XSD}{kind}>'

    graph = planted(
        built("sphn", 1).select(slice(0)),
        *((f"<urn:{text}>", "<urn:at>", literal(text)) for text in early + late),
        ("<urn:a>", "<https://example.org/hasOutcome>", '"1"'),
    )
    excerpt = leakage_excerpt(graph, find_outcome_terms(graph, graph.shared), Landmarks([landmark]))
    expected = {*(f"<urn:{text}>" for text in late), "<https://example.org/hasOutcome>"}
    assert ours(excerpt, "leakage") == expected
    assert plain_pyshacl(excerpt, "leakage") == expected
