import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortkg import Folds, Run, benchmark, generate_stays, load_rdf, validate
from cohortkg.errors import CheckFailed, InputError
from cohortkg.graph.messages import message_graph
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.networks.pooling import with_mean_weights
from cohortkg.models.rgcn import RGCN
from cohortkg.rdf import AsIs
from cohortkg.storage import OutputFolder
from cohortkg.sweep.runner import run_sweep

UNTYPED = """
[] :of :a ; :code :x ; :value 1 . [] :of :a ; :code :y ; :value 2 . [] :of :b ; :code :x ; :value 3 .
[] :of :c ; :code :y ; :value 999 .
"""


def test_absent_and_unlabelled_patients_are_named_and_counted(load, rows, triples, caplog):
    dataset = load(UNTYPED, ["ex:a", "http://x.org/b", "ex:nobody"])
    assert [(step.reason, step.patients) for step in dataset.exclusions] == [
        ("no label", 1),
        ("not in the graph", 1),
    ]
    assert "ex:nobody" in caplog.text
    assert "http://x.org/c" in caplog.text
    # Only :a and :c have the code :y, which must not make one record of the two.
    assert [row[:3] for row in rows(dataset)] == [("a", "x", 1), ("a", "y", 2), ("b", "x", 3)]
    assert "999" not in triples(dataset)


def test_patients_come_from_a_class_or_a_predicate(load):
    assert len(load(UNTYPED, None, patient_predicate="ex:of").cohort) == 3
    assert len(load(UNTYPED + ":a a :P . :b a :P . :c a :P .", None, patient_class="ex:P").cohort) == 3


@pytest.mark.parametrize(
    ("patients", "settings", "message"),
    [
        (["7", "8"], {}, "row 1.*not in the graph, and nor is any other"),
        (["ex:a", "http://x.org/a"], {}, "row 2.*more than once"),
        (["ex:a", "ex:b"], {"outcome": "relapsed"}, "Did you mean 'relapse'"),
        (["ex:a", "ex:b"], {"exclude": ["z"]}, "no feature of this graph"),
        (["ex:a", "ex:b"], {"drop": ["late"]}, "needs cohort.landmark"),
        (["ex:a", "ex:b"], {"admission": "ex:when"}, "matches no triple"),
        (None, {}, "Say who the patients are"),
        (None, {"patient_class": "ex:P"}, "No node has the class"),
    ],
)
def test_bad_input_is_explained(load, patients, settings, message):
    with pytest.raises(InputError, match=message):
        load(UNTYPED, patients, **settings)


def test_the_cohort_file_orders_and_recodes_the_outcome(load, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "format: 1\ncolumns: {relapse: {recode: {1: up, 0: down}, levels: [up, down]}}"
    )
    assert load(UNTYPED, file=tmp_path / "c.yaml").outcome.classes == ("up", "down")


def test_links_between_patients_are_recognised(load):
    four, text = ["ex:a", "ex:b", "ex:c", "ex:d"], UNTYPED + "[] :of :d ; :code :x ; :value 4 ."
    study = ":s :lists :a, :b, :c, :d . :a :in :s . :b :in :s ."
    assert not load(text + study, four).own_graph.is_transductive
    assert load(text + ":a :sibling :b .", four).own_graph.is_transductive
    assert load(text + ":p :by :a, :b . :a :wrote :p . :b :wrote :p .", four).own_graph.is_transductive


def test_what_links_patients_is_averaged_and_codes_are_added_up(load):
    papers = "".join(f":{who} :wrote :p{n} . :p{n} :by :{who} ." for who in "ab" for n in range(3))
    dataset = load(f"{papers} :a :wrote :alone ; :has :x, :y . :b :has :x, :y .")
    graph = CompactGraph.sort(message_graph(dataset.own_graph.restricted(dataset.cohort).graph))
    weights = pd.Series(with_mean_weights(graph).weights, np.array(graph.relation_names)[graph.relations])
    weights = weights[graph.receivers == graph.patients[0]]
    assert weights["<http://x.org/wrote>"].tolist() == [0.25] * 4
    assert weights["<http://x.org/has>"].tolist() == [1, 1]


@pytest.fixture
def clinic(tmp_path):
    """160 patients whose lactate, and not their sodium, bears on the outcome."""
    rng, lines = np.random.default_rng(0), ["@prefix : <http://x.org/> ."]
    lactate, sodium = rng.normal(size=(2, 160)).round(2)
    for n in range(160):
        lines += [f':p{n} :lab [ :code "lactate" ; :value "{lactate[n]}" ] .']
        lines += [f':p{n} :lab [ :code "sodium" ; :value "{sodium[n]}" ] .']
    (tmp_path / "in").mkdir()
    (tmp_path / "in/graph.ttl").write_text("\n".join(lines))
    relapse = (lactate + rng.normal(size=160) * 0.7 > 0).astype(int)
    labels = pd.DataFrame({"iri": [f"http://x.org/p{n}" for n in range(160)], "relapse": relapse})
    labels.to_csv(tmp_path / "in/labels.csv", index=False)
    return tmp_path / "in/graph.ttl", {"labels": tmp_path / "in/labels.csv", "outcome": "relapse"}


def test_the_command_trains_on_the_triples_and_reports_without_their_file(cli, clinic, tmp_path):
    path, settings = clinic
    cohort = [
        "cohort=rdf",
        f"cohort.path={path}",
        *(f"cohort.{key}={value}" for key, value in settings.items()),
    ]
    assert "lactate" in cli("describe", *cohort).out
    assert "plain string read as a number: 320" in cli("build", *cohort, "schema=caresm").out
    done = cli(
        "benchmark",
        *cohort,
        "schema=as_is",
        "model=rgcn,logreg",
        "folds.n=2",
        "model.rgcn.steps=40",
        "threads=1",
        "out=out",
    )
    assert done.status == 0, done.err
    scores = pd.read_csv(tmp_path / "out/private/scores.csv").groupby("model")["score"].mean()
    assert scores["rgcn"] == pytest.approx(scores["logreg"], abs=0.06)
    assert scores["logreg"] > 0.85
    importance = pd.read_csv(tmp_path / "out/report/importance.csv")
    assert set(importance.groupby("run")["feature"].first()) == {"lactate"}
    shutil.rmtree(path.parent)
    assert cli("report", "out=out").status == 0
    assert "x.org/p" not in "".join(file.read_text() for file in (tmp_path / "out/report").glob("*.*[lv]"))


def test_the_triples_are_part_of_the_key_and_links_are_marked(clinic, tmp_path):
    path, settings = clinic

    def record():
        run = Run(model=RGCN(steps=1), schema=AsIs(), folds=Folds(n=2, only=(0,)), importance=False)
        runs = [(load_rdf(path, **settings), replace(run, features=("lactate",)))]
        index = run_sweep(runs, OutputFolder.open(tmp_path / "out"), threads=1)
        return next(record for record in index if record.is_latest)

    first = record()
    path.write_text(path.read_text() + ":p1 :sibling :p2 .")
    second = record()
    assert first.graph != second.graph
    assert (first.transductive, second.transductive) == (False, True)


def test_a_proxy_in_the_triples_is_found(clinic):
    path, settings = clinic
    labels = pd.read_csv(settings["labels"]).query("relapse == 1")
    path.write_text(path.read_text() + "".join(f"<{iri}> :ward :nine ." for iri in labels["iri"]))
    findings = validate(load_rdf(path, **settings), schema="as_is").findings
    assert {(finding.check, finding.features) for finding in findings} == {("proxies", ("ward",))}
    assert validate(load_rdf(path, exclude=["ward"], **settings), schema="as_is").passed


def test_as_is_needs_triples_and_adds_none(clinic, tmp_path):
    with pytest.raises(InputError, match="cohort=rdf"):
        benchmark(generate_stays(200), schemas="as_is", models="rgcn", out=tmp_path / "a")
    with pytest.raises(InputError, match="time=relations"):
        benchmark(
            load_rdf(clinic[0], **clinic[1]),
            schemas="as_is",
            models="rgcn",
            times="relations",
            out=tmp_path / "b",
        )


def test_the_study_s_own_graph_is_refused_for_its_outcome_edge(shared):
    path = shared / "data/rdf/neurovasc/sphn.nt.gz"
    patients = {"patient_predicate": "http://sphn.org/hasSubjectPseudoIdentifier"}
    with pytest.raises(CheckFailed, match="hasOutcome"):
        load_rdf(path, **patients)
    dataset = load_rdf(path, drop=["outcomes"], **patients)
    kinds = [feature.kind for feature in dataset.cohort.features]
    assert [kinds.count(kind) for kind in ("quantity", "category", "event")] == [4, 18, 8]
    assert len(dataset.cohort.observations) == 2441
