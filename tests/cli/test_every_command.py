"""What holds for every command. A new command fails here until `ARGUMENTS` and `Library` have it."""

import os
import re
import shutil
from contextlib import chdir, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from rdflib import Graph
from rdflib.compare import isomorphic

import cohortkg
from cohortkg.cli.main import COMMANDS, main
from cohortkg.communities.notes.generation import Generation
from cohortkg.errors import CohortKGError
from cohortkg.ontology import CodeAncestors

TABLE = "cohort=table cohort.path=patients.csv cohort.outcome=died"
BENCHMARK = f"benchmark {TABLE} model=logreg folds.n=2 threads=1 importance=false out=out"
# The last line of each is the command under test. Any others prepare for it.
ARGUMENTS = {
    "benchmark": [BENCHMARK],
    "report": [BENCHMARK, "report out=out"],
    "fit": [f"fit {TABLE} output=model"],
    "predict": [f"fit {TABLE} output=model", "predict fitted=model cohort.path=patients.csv output=new.csv"],
    "build": [f"build {TABLE} output=graph.nt outcomes=outcomes.csv"],
    "validate": [f"validate {TABLE} schema=meds out=out"],
    "query": [f"query {TABLE} sparql=all.rq output=answer.csv"],
    "template": ["template schema=meds diagram=meds.svg"],
    "draw": [f"draw {TABLE} schema=meds,omop out=out"],
    "describe": [f"describe {TABLE} output=cohort.yaml"],
    "neighbours": ["neighbours ontology=ancestors cohort.patients=60 out=out"],
    "stratify": [f"stratify {TABLE} k=2 seeds=2 resamples=2 missingness.rates=[] out=out"],
    "communities": ["communities generate.patients=60 seeds=1 out=out"],
}
# Mistakes, as overrides and as arguments. `leaky.csv` has a column that gives the outcome away.
LEAK = ("cohort.path=leaky.csv", {"path": "leaky.csv"})
MISTAKES = {
    "benchmark": [LEAK, ("features=[height]", {"features": ["height"]})],
    "report": [("out=nothing", {"out": "nothing"})],
    "fit": [LEAK, ("task=ranking", {"task": "ranking"})],
    "predict": [
        ("cohort.path=narrow.csv", {"path": "narrow.csv"}),
        ("fitted=nothing", {"fitted": "nothing"}),
    ],
    "build": [
        (
            "checks.outcome_terms=[sphn:hasValue]",
            {"checks": cohortkg.Checks(outcome_terms=("sphn:hasValue",))},
        )
    ],
    "validate": [LEAK, ("layers=1", {"layers": 1})],
    "query": [("sparql=CLEAR ALL", {"sparql": "CLEAR ALL"})],
    "template": [("direction=published", {"direction": "published"})],
    "draw": [("patient=nobody", {"patient": "nobody"})],
    "describe": [("cohort.exclude=[height]", {"exclude": ["height"]})],
    "neighbours": [("k=0", {"k": 0})],
    "stratify": [("held_out=[height]", {"held_out": ["height"]})],
    "communities": [("method=guess", {"method": "guess"})],
}
# The caches that cohortkg keeps for itself, and repairs when they are damaged.
OWN_STATE = re.compile(r"(.*/)?\.[^/]*|out/private/(format|commands|runs\.json|.*\.(npz|sqlite))")


def table(path="patients.csv"):
    return cohortkg.load_table(path, outcome="died")


class Library:
    """The calls that do what `ARGUMENTS` do."""

    def benchmark(path="patients.csv", **changes):
        settings = {"folds": cohortkg.Folds(n=2), "threads": 1, "importance": False, "out": "out"}
        cohortkg.benchmark(table(path), models="logreg", **settings, **changes)

    def report(out="out"):
        cohortkg.write_report(out)

    def fit(path="patients.csv", **changes):
        cohortkg.fit(table(path), **changes).save("model")

    def predict(fitted="model", path="patients.csv"):
        cohortkg.predict(fitted, path).save("new.csv")

    def build(**changes):
        cohortkg.build(table(), **changes).save("graph.nt", outcomes="outcomes.csv")

    def validate(path="patients.csv", **changes):
        validation = cohortkg.validate(table(path), schema="meds", **changes)
        validation.save("out")
        cohortkg.Checks().gate(validation.findings)

    def query(sparql="all.rq"):
        cohortkg.query(table(), sparql).save("answer.csv")

    def template(**changes):
        cohortkg.inspect_template("meds", **changes).save("meds.svg")

    def draw(**changes):
        cohortkg.draw_patient(table(), schemas=["meds", "omop"], **changes).save("out")

    def describe(**changes):
        cohortkg.describe("patients.csv", outcome="died", **changes).save("cohort.yaml")

    def neighbours(**changes):
        cohortkg.find_neighbours(cohortkg.generate_stays(60), CodeAncestors(), **changes).save("out")

    def stratify(**changes):
        settings = {"k": 2, "seeds": 2, "resamples": 2, "missingness": {"rates": []}}
        cohortkg.find_subgroups(table(), **settings, **changes).save("out")

    def communities(**changes):
        cohortkg.find_communities(generate=Generation(patients=60), seeds=1, out="out", **changes)


def files():
    return {path: path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}


def write_inputs():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(50, 9, (80, 3)).round(1), columns=["age", "urea", "pulse"])
    frame = frame.assign(patient_id=range(80), died=np.arange(80) % 2)
    frame.to_csv("patients.csv", index=False)
    frame.assign(urea=frame["urea"] + 100 * frame["died"]).to_csv("leaky.csv", index=False)
    frame.drop(columns="urea").to_csv("narrow.csv", index=False)
    Path("all.rq").write_text("SELECT * { ?s ?p ?o } ORDER BY ?s ?p ?o LIMIT 3")
    return files()


@pytest.fixture
def inputs(cli):
    return write_inputs()


@pytest.fixture(scope="module", autouse=True)
def constant_costs():
    """Reports state seconds and memory, which would differ between two runs."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("graphs", "jobs"):
            patch.setattr(f"cohortkg.sweep.{module}.time", SimpleNamespace(perf_counter=lambda: 0.0))
            patch.setattr(f"cohortkg.sweep.{module}.resident_memory", lambda: nullcontext([10**9]))
        yield


@pytest.fixture(scope="module", params=COMMANDS)
def finished(request, tmp_path_factory):
    """A command, the folder in which it has run, and the files that it wrote there."""
    umask = os.umask(0o022)
    with chdir(folder := tmp_path_factory.mktemp(request.param)):
        given = write_inputs()
        assert not any(main(line.split()) for line in ARGUMENTS[request.param])
        assert files().items() >= given.items()
        written = [path for path in files() if path not in given and not OWN_STATE.fullmatch(str(path))]
    os.umask(umask)
    assert written
    return request.param, folder, written


def test_the_function_writes_what_the_command_does_and_refuses_what_it_does(finished, inputs, cli):
    command, folder, written = finished
    *preparations, line = (line.split() for line in ARGUMENTS[command])
    for arguments in preparations:
        getattr(Library, arguments[0])()
    for override, changes in MISTAKES[command]:
        with pytest.raises(CohortKGError) as refusal:
            getattr(Library, command)(**changes)
        done = cli(*line, override)
        assert done.status == refusal.value.exit_status
        assert str(refusal.value) in done.err
    if not preparations:
        shutil.rmtree("out", ignore_errors=True)
    getattr(Library, command)()
    for path in written:
        if path.name == "validation.ttl":
            assert isomorphic(Graph().parse(path), Graph().parse(folder / path))
        else:
            assert path.read_bytes() == (folder / path).read_bytes(), path


@pytest.mark.parametrize("key", ["nonsense=1", "+nonsense=1"])
@pytest.mark.parametrize("command", COMMANDS)
def test_an_unknown_key_is_refused(command, key, cli):
    done = cli(*ARGUMENTS[command][-1].split(), key)
    assert done.status == 2 and "no setting nonsense" in done.err
    assert not files()


def test_no_file_of_the_users_is_changed_and_ours_are_private(finished, inputs, cli):
    command, folder, written = finished
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    for path in written:
        is_shared = path.parent.name == "report" or path.suffix == ".svg"
        assert path.stat().st_mode & 0o777 == (0o644 if is_shared else 0o600), path

    # The user edits the outputs. Those in report/ come last, as they are refused before any work is done.
    edited = dict(inputs)
    for in_report in (False, True):
        for path in written:
            if (path.parent.name == "report") == in_report and path.exists():
                path.write_bytes(path.read_bytes() + b"# mine\n")
                edited[path] = path.read_bytes()
        assert cli(*ARGUMENTS[command][-1].split()).status == 2
        assert files().items() >= edited.items()


@pytest.mark.parametrize("command", ["benchmark", "stratify", "communities"])
def test_someone_elses_report_is_refused(command, inputs, cli):
    Path("out/report").mkdir(parents=True)
    Path("out/report/index.html").write_text("mine")
    before = files()
    done = cli(*ARGUMENTS[command][-1].split())
    assert done.status == 2 and "Choose another out=" in done.err
    assert files() == before


def test_an_output_that_is_also_an_input_is_refused_though_we_wrote_it(inputs, cli):
    assert cli(*ARGUMENTS["describe"][0].split()).status == 0
    before = files()
    done = cli(
        *ARGUMENTS["describe"][0].split(),
        "cohort.file=cohort.yaml",
        "cohort.exclude=[urea]",
        "overwrite=true",
    )
    assert done.status == 2 and "also an input" in done.err
    assert files() == before
