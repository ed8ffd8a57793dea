"""What holds for every command. A new command fails here until it has an entry in `ARGUMENTS`."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cohortkg.cli.main import COMMANDS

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
# The caches that cohortkg keeps for itself, and repairs when they are damaged.
OWN_STATE = re.compile(r"(.*/)?\.[^/]*|out/private/(format|commands|runs\.json|.*\.(npz|sqlite))")


def files():
    return {path: path.read_bytes() for path in sorted(Path().rglob("*")) if path.is_file()}


@pytest.fixture
def inputs(cli):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 9, (80, 3)).round(1), columns=["age", "urea", "pulse"])
    table.assign(patient_id=range(80), died=np.arange(80) % 2).to_csv("patients.csv", index=False)
    Path("all.rq").write_text("SELECT * { ?s ?p ?o } LIMIT 3")
    umask = os.umask(0o022)
    yield files()
    os.umask(umask)


@pytest.mark.parametrize("key", ["nonsense=1", "+nonsense=1"])
@pytest.mark.parametrize("command", COMMANDS)
def test_an_unknown_key_is_refused(command, key, cli):
    done = cli(*ARGUMENTS[command][-1].split(), key)
    assert done.status == 2 and "no setting nonsense" in done.err
    assert not files()


@pytest.mark.parametrize("command", COMMANDS)
def test_no_file_of_the_users_is_changed_and_ours_are_private(command, inputs, cli):
    for line in ARGUMENTS[command]:
        done = cli(*line.split())
        assert done.status == 0, done.err
    assert files().items() >= inputs.items()
    written = [path for path in files() if path not in inputs and not OWN_STATE.fullmatch(str(path))]
    assert written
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
        assert cli(*line.split()).status == 2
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
