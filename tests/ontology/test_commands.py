import re
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

from cohortkg import find_neighbours, generate_stays
from cohortkg.cli.config import Invocation
from cohortkg.ontology import CodeAncestors

SMALL = ("cohort.patients=150", "folds.n=3", "folds.only=[0]", "model=rgcn", "model.steps=6", "threads=1")


@pytest.mark.slow
def test_every_arm_runs_and_changes_the_predictions(cli, tiny_model, athena):
    pytest.importorskip("owlready2")
    arms = list(Invocation("benchmark").composer.files("ontology"))
    settings = (f"ontology.model={tiny_model}", f"ontology.path='{athena}'", "ontology.epochs=1")
    done = cli("benchmark", *SMALL, "schema=sphn,caresm", f"ontology={','.join(arms)}", *settings, "out=out")

    assert done.status == 0, done.err
    scores = pd.read_csv("out/private/scores.csv")
    assert sorted(scores["ontology"]) == sorted(arms * 2)
    assert scores.groupby("schema")["log_loss"].nunique().tolist() == [len(arms)] * 2

    # Everything that the report says of an arm is stored with the results.
    Path("out/report/index.html").unlink()
    assert cli("report", "out=out").status == 0
    page = unescape(Path("out/report/index.html").read_text(encoding="utf-8"))
    assert "with ontology=labels, shared nodes start from the vectors that the model in tiny-bert" in page
    assert "rgcn/caresm/ancestors, 11 of 114 codes have no known ancestor" in page
    assert "LOINC:2160-0" in done.err
    assert "LOINC:2160-0" not in page
    assert str(tiny_model.parent) not in page


def test_a_model_that_takes_no_vectors_is_not_credited_with_them(tiny_model):
    from cohortkg.models.read_back import ReadBackForest
    from cohortkg.ontology import Labels
    from cohortkg.sweep.runs import Run
    from cohortkg.template import load_template

    run = Run(model=ReadBackForest(), schema=load_template("sphn"), ontology=Labels(model=tiny_model))
    assert run.settings()["ontology"] == "random"


def test_neighbours_by_ancestors(cli):
    done = cli("neighbours", "ontology=ancestors", "of=[MORPHINE,C08CA06]", "k=3", "out=out")
    assert done.status == 0
    table = pd.read_csv("out/private/neighbours.csv")
    # Each has four ancestors; the analgesics share two of them, and the cardiovascular drugs one.
    assert table[["label", "neighbour_label", "similarity"]].to_numpy().tolist() == [
        ["Morphine", "Paracetamol", 0.5],
        ["Nimodipine", "Norepinephrine", 0.25],
    ]
    assert "Paracetamol 0.50" in done.out
    found = find_neighbours(generate_stays(), CodeAncestors(), of=["MORPHINE", "C08CA06"], k=3)
    assert found.save("python").read_text() == Path("out/private/neighbours.csv").read_text()
    assert repr(found) == "Neighbours(2 terms, 2 pairs)"
    assert not list(Path("out/report").iterdir())


def test_neighbours_by_labels_name_the_model(cli, tiny_model):
    done = cli("neighbours", f"ontology.model={tiny_model}", "cohort.patients=200", "k=2", "out=out")
    table = pd.read_csv("out/private/neighbours.csv")
    assert set(table.groupby("label").size()) == {2}
    assert (table["label"] != table["neighbour_label"]).all()
    assert "tiny-bert" in done.out
    assert "more terms" in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["neighbours", "ontology=random"], "Random vectors have no neighbours"),
        (["neighbours", "ontology=ancestors", "of=zebra"], "No shared node has 'zebra'"),
        (["neighbours", "ontology=ancestors", "k=0"], "k=0 should be 1 or more"),
        (["neighbours", "ontology=omop"], "ontology.path is required"),
        (["neighbours", "ontology=owl2vec", "ontology.files=[absent.ttl]"], "absent.ttl"),
        (["benchmark", "ontology=omop", "ontology.path=absent"], "absent is neither a folder"),
        (["benchmark", "ontology=ancestors", "features=[lab]"], "would add nothing"),
    ],
)
def test_mistakes(cli, arguments, message):
    done = cli(*arguments, "cohort.patients=150")
    assert done.status == 2
    assert message in done.err


def test_build_and_validate_take_an_ontology_that_adds_triples(cli):
    def count(*arguments):
        done = cli(*arguments, "cohort.patients=3", "schema=meds")
        assert done.status == 0, done.err
        return int(re.search(r"([\d,]+) triples", done.out)[1].replace(",", ""))

    with_ancestors = count("build", "ontology=ancestors", "output=with.nt")
    assert with_ancestors == count("validate", "ontology=ancestors") > count("build", "output=without.nt")
    assert "code=C08>" in Path("with.nt").read_text() and "code=C08>" not in Path("without.nt").read_text()
    assert "changes no triple" in cli("build", "ontology=labels", "cohort.patients=3").err
    assert "does not apply" in cli("validate", "graph=with.nt", "schema=meds", "ontology=ancestors").err
