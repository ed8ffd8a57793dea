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

from cohortkg.checks.excerpts import Excerpt, ancestry_kinds, patient_facts, triples_at
from cohortkg.checks.leakage import Landmarks, leakage_excerpt, leakage_shapes, outcome_terms_of
from cohortkg.checks.reach import reach_of
from cohortkg.checks.shacl import run_on_excerpt
from cohortkg.cohort.synthetic import generate_stays
from cohortkg.graph import build_graph
from cohortkg.template import load_template, shipped_templates

XSD = "http://www.w3.org/2001/XMLSchema#"


@cache
def built(name, patients=5):
    cohort, template = generate_stays(60).cohort.select_patients(np.arange(patients)), load_template(name)
    graph = build_graph(cohort, template, "both")
    return triples_at(graph, slice(None)), reach_of(cohort, template, "both", "toward")


def whole(graph, facts=()):
    return Excerpt(graph, np.arange(len(graph)), [*facts, *patient_facts(graph.texts(graph.patients))])


def summary(excerpt, shapes):
    return [(result.name, result.examined, result.failing) for result in run_on_excerpt(excerpt, shapes)[0]]


def damaged(graph, seed):
    """Lose some triples and point others elsewhere."""
    random = np.random.default_rng(seed)
    objects = graph.objects.copy()
    objects[random.integers(len(graph), size=12)] = random.choice(np.r_[graph.subjects, graph.objects], 12)
    return triples_at(replace(graph, objects=objects), random.random(len(graph)) > 0.03)


def distinct(graph):
    columns = np.c_[graph.subjects, graph.predicates, graph.objects]
    return triples_at(graph, np.unique(columns, axis=0, return_index=True)[1])


def plain_pyshacl(excerpt, shapes):
    # Otherwise rdflib drops the zone of a date as it parses.
    with patch("rdflib.NORMALIZE_LITERALS", False):
        data = rdflib.Graph().parse(data=b"".join(excerpt.lines()), format="nt")
    report = pyshacl.validate(data, shacl_graph=shapes)[1]
    return {value.n3() for value in report.objects(None, SH.value)}


def ours(excerpt, shapes):
    return {v.value for result in run_on_excerpt(excerpt, shapes)[0] for v in result.violations}


@given(st.lists(st.tuples(*[st.integers(0, 7)] * 2, st.integers(0, 1)), max_size=20), st.integers(0, 3))
def test_kinds_equal_the_unfolded_trees(edges, depth):
    def tree(node, left):
        above = {(step, tree(parent, left - 1)) for child, parent, step in edges if child == node and left}
        return node % 2, frozenset(above)

    children, parents, steps = np.array(edges, dtype=np.int64).reshape(-1, 3).T
    kinds = ancestry_kinds(np.arange(8) % 2, children, steps, parents, depth)
    trees = [tree(node, depth) for node in range(8)]
    assert len(set(kinds)) == len(set(trees)) == len(set(zip(kinds, trees, strict=True)))


@pytest.mark.parametrize("name", shipped_templates())
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), short=st.integers(0, 2))
def test_reach_counts_equal_those_of_the_whole_graph(name, seed, short):
    graph, reach = built(name)
    graph, shapes = distinct(damaged(graph, seed)), reach.shapes(max(1, reach.layers_needed - short))
    assert summary(reach.excerpt(graph), shapes) == summary(whole(graph), shapes)


def test_the_excerpt_does_not_grow_with_the_cohort():
    (small, reach), (large, _) = built("caresm", 30), built("caresm", 60)
    assert len(reach.excerpt(large).positions) == len(reach.excerpt(small).positions) < 100


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), hour=st.integers(0, 23))
def test_leakage_counts_equal_those_of_the_whole_graph(seed, hour):
    graph = distinct(damaged(built("caresm")[0], seed))
    listed = graph.texts(np.random.default_rng(seed).choice(np.flatnonzero(~graph.is_literal), 3))
    landmarks = Landmarks([f"2000-01-01T{hour:02}:00:00Z"])
    excerpt = leakage_excerpt(graph, outcome_terms_of(graph, (), listed), landmarks)
    assert summary(excerpt, leakage_shapes()) == summary(whole(graph, excerpt.facts), leakage_shapes())


@pytest.mark.parametrize("name", ["sphn", "caresm"])
def test_plain_pyshacl_on_rdflib_agrees_on_reach(name):
    graph, reach = built(name, 1)
    shapes = reach.shapes(reach.layers_needed)
    assert plain_pyshacl(whole(graph), shapes) == set()
    links = np.flatnonzero(np.isin(graph.objects, graph.subjects))
    broken = triples_at(graph, np.delete(np.arange(len(graph)), links[1:4]))
    assert plain_pyshacl(whole(broken), shapes) == ours(whole(broken), shapes) != set()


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
        triples_at(built("sphn", 1)[0], slice(0)),
        *((f"<urn:{text}>", "<urn:at>", literal(text)) for text in early + late),
        ("<urn:a>", "<https://example.org/hasOutcome>", '"1"'),
    )
    excerpt = leakage_excerpt(graph, outcome_terms_of(graph, (), ()), Landmarks([landmark]))
    expected = {*(f"<urn:{text}>" for text in late), "<https://example.org/hasOutcome>"}
    assert ours(excerpt, leakage_shapes()) == expected
    assert plain_pyshacl(excerpt, leakage_shapes()) == expected
