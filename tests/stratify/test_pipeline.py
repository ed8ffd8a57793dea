from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rdflib

from cohortkg.cohort import Cohort, Dataset, Feature, Outcome
from cohortkg.cohort.summaries import summarise
from cohortkg.errors import CheckFailed, InputError
from cohortkg.graph import build_graph
from cohortkg.stratify import Settings, preparation, stratify
from cohortkg.stratify.methods import typed_triples
from cohortkg.stratify.preparation import prepare


def text_of(graph):
    return b"".join(graph.lines()).decode()


def test_a_blank_and_a_negative_give_different_graphs(cohort_of):
    def graph(result):
        columns = {"ANA": ["positive", "negative", result], "rash": ["yes", "no", "yes"]}
        return set(text_of(prepare(Dataset("d", cohort_of(columns)), Settings()).graph).splitlines())

    blank, negative, positive = graph(None), graph("negative"), graph("positive")
    assert blank < negative and blank < positive
    (edge,) = negative - blank
    assert "p00002" in edge and "negative" in edge
    assert positive - blank != {edge}


def test_the_label_the_outcome_and_held_out_features_leave_no_trace(planted, cohort_of):
    columns, truth = planted(40)

    def graph(seed, **settings):
        rng = np.random.default_rng(seed)
        secrets = {
            "area": rng.permutation(truth),
            "CRP": np.where(rng.random(40) < 0.3, np.nan, rng.random(40)),
        }
        cohort = cohort_of(columns | secrets)
        outcome = Outcome("died", ("no", "yes"), rng.integers(0, 2, 40))
        return text_of(prepare(Dataset("d", cohort, outcome), Settings(**settings)).graph)

    kept_out = graph(0, label="area", held_out=("CRP",))
    assert kept_out == graph(1, label="area", held_out=("CRP",))
    assert not any(name in kept_out for name in ("area", "CRP", "died"))
    assert graph(0, label="area") != graph(1, label="area")


def test_the_checks_refuse_a_label_that_is_in_the_graph_under_another_spelling(planted, cohort_of):
    columns, truth = planted(40)
    dataset = Dataset("d", cohort_of(columns | {"area": truth, "AREA": truth}))
    with pytest.raises(CheckFailed, match="AREA"):
        prepare(dataset, Settings(label="area"))


def test_holding_out_a_repeated_measurement_holds_out_all_its_summaries():
    rows = [("a", "na", 1, 130), ("a", "na", 2, 140), ("a", "k", 1, 4), ("b", "k", 1, 5)]
    frame = pd.DataFrame(rows, columns=["patient", "feature", "hours", "value"])
    cohort = summarise(Cohort.create("ab", [Feature("na", "quantity"), Feature("k", "quantity")], frame))
    prepared = prepare(Dataset("d", cohort), Settings(held_out=("na",)))
    assert [feature.name for feature in prepared.edges.features] == ["k"]


def test_the_edges_are_the_triples_as_another_parser_reads_them(clinic):
    prepared = prepare(clinic, Settings())
    parsed = rdflib.Graph().parse(data=text_of(prepared.graph), format="nt")
    edges = [triple for triple in parsed if triple[1] != rdflib.RDFS.label]
    ours = typed_triples(prepared.edges)
    for place in range(3):
        theirs = pd.Series([str(triple[place]) for triple in edges]).value_counts()
        assert sorted(theirs) == sorted(np.unique(ours[:, place], return_counts=True)[1])


def test_methods_see_the_graph_and_not_the_table(planted, cohort_of, monkeypatch):
    def without_first_patient(cohort, template, time):
        graph = build_graph(cohort, template, time)
        kept = graph.subjects != graph.patients[0]
        return replace(graph, **{c: getattr(graph, c)[kept] for c in ("subjects", "predicates", "objects")})

    monkeypatch.setattr(preparation, "build_graph", without_first_patient)
    degrees = prepare(Dataset("d", cohort_of(planted(40)[0])), Settings()).edges.degrees
    assert np.flatnonzero(degrees == 0).tolist() == [0]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"a": list("xy" * 10), "b": list("x" * 20)}, {}, "two features that vary"),
        ({"a": list("xy" * 10), "b": list("xy" * 10)}, {"k": 7}, "smaller k"),
        ({"a": list("xy"), "b": list("xy")}, {}, "larger cohort"),
        ({"a": list("xy")}, {"held_out": ("a",)}, "No observation is left"),
        ({"a": list("xy")}, {"held_out": ("b",)}, "not a feature"),
        ({"a": list("xy")}, {"held_out": ("a",), "label": "a"}, "both the label and held out"),
    ],
)
def test_what_cannot_be_clustered_is_refused(cohort_of, columns, settings, message):
    with pytest.raises(InputError, match=message):
        stratify(Dataset("d", cohort_of(columns)), Settings(**settings))
