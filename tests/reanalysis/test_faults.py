from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortkg.cohort.synthetic import generate_stays
from cohortkg.errors import InputError
from cohortkg.reanalysis.published import PublishedRGCN
from cohortkg.storage import OutputFolder
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.sweep.runs import Run
from cohortkg.template import load_template

QUICK = (
    "benchmark",
    "cohort.patients=120",
    "folds.n=3",
    "folds.only=[0]",
    "model=rgcn_published",
    "time=none",
)


@pytest.fixture(scope="module")
def dataset():
    return generate_stays(40)


def recipe_of(schema, *faults, **settings):
    return Run(model=PublishedRGCN(**settings), schema=load_template(schema), faults=faults).recipe


def built(dataset, recipe, folder):
    key = recipe.key(dataset.cohort, dataset.outcome)
    return VerifiedGraph(recipe, dataset.cohort, dataset.outcome, key, OutputFolder.open(folder))


def triples_of(source):
    graph = source.triples()
    return set(zip(*map(graph.texts, (graph.subjects, graph.predicates, graph.objects)), strict=True))


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("model.layers=3", "reach"),
        ("faults=values_dropped", "accounting"),
        ("faults=[outcome_edge]", "leakage"),
    ],
)
@pytest.mark.slow
def test_a_fault_is_refused_until_its_check_is_allowed_and_is_then_marked(fault, check, cli):
    command = (*QUICK, "schema=caresm", "model.epochs=2", fault, "out=out")
    refused = cli(*command)
    assert refused.status == 1
    assert f"refused by the checks: {check}" in refused.out
    assert pd.read_csv("out/report/folds.csv").empty
    allowed = cli(*command, f"checks.allow=[{check}]")
    assert allowed.status == 0
    assert f"checks.allow let through {check}" in allowed.out
    assert pd.read_csv("out/report/folds.csv")["allowed"].tolist() == [check]


def test_messages_from_object_to_subject_are_refused_where_triples_point_at_the_patient(dataset, tmp_path):
    published, toward = (
        built(dataset, recipe_of("sphn_released", direction=way), tmp_path) for way in ("published", "toward")
    )
    assert "reach" in {finding.check for finding in published.checks.findings}
    assert not toward.checks.findings


def test_dropped_values_reach_neither_the_triples_nor_the_model(dataset, tmp_path):
    sound, faulty = (built(dataset, recipe_of("caresm", *f), tmp_path) for f in ([], ["values_dropped"]))
    assert len(triples_of(sound) - triples_of(faulty)) == dataset.cohort.observations["value"].count()
    assert triples_of(faulty) < triples_of(sound)
    assert faulty.messages().inputs.query("channel != 0")["is_time"].all()


def test_the_generic_edge_changes_one_predicate_and_passes_the_checks(dataset, tmp_path):
    sound, faulty = (built(dataset, recipe_of("sphn", *f), tmp_path) for f in ([], ["generic_age_edge"]))
    renamed = {(s, p.replace("#hasAge>", "#hasDiagnosis>"), o) for s, p, o in triples_of(sound)}
    assert triples_of(faulty) == renamed != triples_of(sound)
    assert not faulty.checks.findings


@pytest.mark.parametrize("schema", ["sphn", "caresm_released"])
def test_the_outcome_edge_links_each_patient_of_any_batch_to_their_class(schema, dataset, tmp_path):
    recipe = recipe_of(schema, "outcome_edge", direction="toward")
    some = np.arange(25, 40)
    graph = built(dataset, recipe, tmp_path)._build(
        dataset.cohort.select_patients(some), recipe.template, "none"
    )
    assert graph.subjects[-15:].tolist() == graph.patients.tolist()
    names = [text.rpartition("/")[2][:-1] for text in graph.texts(graph.objects[-15:])]
    assert names == [dataset.outcome.classes[label] for label in dataset.outcome.labels[some]]


@pytest.mark.parametrize("faults", [(), ("values_dropped",), ("outcome_edge",)])
def test_only_a_graph_with_the_outcome_edge_depends_on_the_labels(faults, dataset, tmp_path):
    other = replace(dataset, outcome=replace(dataset.outcome, labels=dataset.outcome.labels[::-1]))
    recipe = recipe_of("caresm", *faults)
    keys = {recipe.key(dataset.cohort, one.outcome) for one in (dataset, other)}
    graphs = {frozenset(triples_of(built(one, recipe, tmp_path))) for one in (dataset, other)}
    assert len(keys) == len(graphs) == (2 if "outcome_edge" in faults else 1)


def test_a_fault_that_does_not_exist_or_apply_is_bad_input(cli):
    with pytest.raises(InputError, match="no fault 'leak'"):
        recipe_of("sphn", "leak")
    for fault, message in (("leak", "outcome_edge"), ("generic_age_edge", "caresm does not")):
        finished = cli(*QUICK, "schema=caresm", f"faults=[{fault}]")
        assert finished.status == 2
        assert message in finished.err
