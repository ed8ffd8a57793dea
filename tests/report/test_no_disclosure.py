"""Run real benchmarks, and read their `report/` as someone would who wants to learn of a few patients."""

import csv
import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from cohortkg.cli.main import main
from cohortkg.report import cohort_tables
from cohortkg.report.benchmark.outcomes import classification

SOURCE, NO_OUTCOME, LEFT_EARLY = 307, 3, 4
IDS = [f"QZ{7919 * number + 100_003}" for number in range(SOURCE)]
# Each is had by a few patients only: a level, an event, two measurements and two single values.
SECRETS = ("Tristan da Cunha", "kuru", "ceruloplasmin", "987.65", "0.0137", "porphyrin")
QUICK = ("folds.n=3", "model.steps=6", "schema=sphn", "threads=1")


def write_hospital(folder):
    rng = np.random.default_rng(5)
    age = rng.integers(30, 90, SOURCE)
    died = rng.random(SOURCE) < (age - 25) / 90
    first = np.arange(SOURCE)
    table = pd.DataFrame(
        {
            "patient_id": IDS,
            "age": age,
            "born_in": np.where(first < 2, SECRETS[0], rng.choice(["Peru", "Chile", "Ghana"], SOURCE)),
            "smoker": np.where(rng.random(SOURCE) < np.where(died, 0.04, 0.3), "yes", "no"),
            "lactate": [SECRETS[3], f"<{SECRETS[4]}", *[""] * 5, *rng.uniform(1, 4, SOURCE - 7).round(1)],
            "hours_in_hospital": np.where(first >= SOURCE - LEFT_EARLY, 5, 100),
            "died": np.where(died, "yes", "no"),
            "went_to": np.where(first % 44 == 1, "hospice", np.where(died, "ward", "home")),
            "outcome_flag": np.where(died, "red", "green"),
        }
    )
    table.loc[100 : 99 + NO_OUTCOME, ["died", "went_to"]] = ""
    table.to_csv(folder / "patients.csv", index=False)
    dead = [IDS[at] for at in np.flatnonzero(died)]
    events = [
        *((patient, 2, "kuru", "") for patient in dead[:4]),
        *(
            (patient, 3, "ceruloplasmin", value)
            for patient, value in zip(dead, [20, 31, "", 25], strict=False)
        ),
        # This one comes too late to be a feature, and one of its cells is cleaned.
        *((patient, 30, "porphyrin", value) for patient, value in zip(dead, [7, "<2"], strict=False)),
        *((patient, 4, "oxygen", "") for patient in IDS[6:]),
        *((patient, 6, "dialysis", "") for patient in IDS[::5]),
        *((patient, 30, "dialysis", "") for patient in IDS[1:4]),
    ]
    pd.DataFrame(events, columns=["patient_id", "time", "feature", "value"]).to_csv(
        folder / "events.csv", index=False
    )
    (folder / "cohort.yaml").write_text("format: 1\ncolumns:\n  lactate: {plausible: [0.2, 30]}\n")


@pytest.fixture(scope="module")
def benchmarks(tmp_path_factory):
    """Output folders: one with a refused run among others, one with a class of seven, one wholly refused."""
    folder = tmp_path_factory.mktemp("hospital")
    write_hospital(folder)
    cohort = [
        "cohort=table",
        *(
            f"cohort.{key}={folder / name}"
            for key, name in (("path", "patients.csv"), ("events", "events.csv"), ("file", "cohort.yaml"))
        ),
        "cohort.landmark=24",
        "cohort.follow_up=hours_in_hospital",
    ]
    known = "age,born_in,smoker,lactate"
    sweeps = {
        "mixed": ("died", "went_to,outcome_flag", known, ["model=rgcn,xgboost", "model.layers=1,3"], 1),
        "small class": ("went_to", "died,outcome_flag", known, ["model=rgcn,logreg"], 0),
        "refused": ("died", "went_to", f"{known},outcome_flag", ["model=rgcn"], 1),
    }
    for name, (outcome, excluded, baseline, models, status) in sweeps.items():
        columns = [
            f"cohort.outcome={outcome}",
            f"cohort.exclude=[{excluded}]",
            f"cohort.baseline=[{baseline}]",
        ]
        assert main(["benchmark", *cohort, *columns, *models, *QUICK, f"out={folder / name}"]) == status
    return folder


@pytest.fixture(scope="module")
def disclosures(small_counts):
    """Gives all that can be learnt from an output folder's `report/` alone."""

    def found_in(out):
        files = {file: unescape(file.read_text(encoding="utf-8")) for file in (out / "report").iterdir()}
        found = [
            f"{file.name} names {word}"
            for file, text in files.items()
            for word in sorted(set(IDS) & set(re.findall(r"QZ\d+", f"{file.name} {text}")))
        ]
        readable = re.sub(r"(?s)<style.*?</style>|<[a-z/!][^<>]*>", " ", " ".join(files.values()))
        secrets = [word for word in SECRETS if re.search(rf"(?<!\d){re.escape(word)}(?!\d)", readable)]
        return found + [f"the report names {word}" for word in secrets] + small_counts(out)

    return found_in


@pytest.mark.parametrize("name", ["mixed", "small class", "refused"])
def test_no_report_gives_a_patient_or_a_small_count_away(benchmarks, disclosures, tables_of, name):
    out = benchmarks / name
    assert disclosures(out) == []
    # Every other file repeats a part of the page, which is searched more thoroughly.
    page = (out / "report/index.html").read_text(encoding="utf-8")
    tables, others = list(tables_of(unescape(page))), set()
    for file in (out / "report").rglob("*"):
        text = file.read_text(encoding="utf-8")
        if file.match("figure-*.svg"):
            assert text.strip() in page
        elif file.match("table-*.csv"):
            assert [[cell.lstrip("'") for cell in row] for row in csv.reader(text.splitlines())] in tables
        elif file.name == "methods.txt":
            assert all(line in unescape(page) for line in text.splitlines())
        else:
            others.add(file.name)
    assert others == {"index.html", "folds.csv", "comparisons.csv", "importance.csv"}


def test_there_was_something_to_give_away(benchmarks, roc_curves):
    out = benchmarks / "mixed"
    page = (out / "report/index.html").read_text(encoding="utf-8")
    assert "refused by the checks: reach" in page
    assert "ceruloplasmin" in (out / "private/runs.json").read_text(encoding="utf-8")
    assert all(
        label in page for label in ("What the models rely on", "Hops from the patient", "Patients outside")
    )
    assert len(list(roc_curves(page))) == 2
    out = benchmarks / "refused"
    assert IDS[0] in (out / "private/runs.json").read_text(encoding="utf-8")
    assert "proxies (outcome_flag)" in (out / "report/index.html").read_text(encoding="utf-8")


def test_no_curve_is_drawn_for_a_class_whose_size_is_hidden(benchmarks):
    page = (benchmarks / "small class/report/index.html").read_text(encoding="utf-8")
    assert re.findall(r"went_to: (\w+)", page) == ["home"]


def test_scores_that_count_patients_stay_private_where_they_are_few(cli):
    assert (
        cli("benchmark", "cohort.patients=60", "folds.n=3", "model=logreg", "threads=1", "out=out").status
        == 0
    )
    private, public = pd.read_csv("out/private/scores.csv"), pd.read_csv("out/report/folds.csv")
    right = (private["accuracy"] * 20).round()
    is_few = right.between(1, 10) | (20 - right).between(1, 10)
    assert is_few.any()
    assert public["accuracy"].isna().equals(is_few)
    assert public.filter(like="f1_").columns.empty


def only_small_cells(counts):
    return ["hidden" if 0 < count <= 10 else str(count) for count in counts]


EVERY_CELL = {
    (cohort_tables, "shown_grid"): lambda grid: [list(map(str, row)) for row in grid],
    (classification, "roc_points"): lambda *cases: roc_curve(*cases)[:2],
}
NO_COVER = {
    (cohort_tables, "shown_grid"): lambda grid: list(map(only_small_cells, grid)),
    (cohort_tables, "is_small"): lambda count: False,
    (cohort_tables, "_is_tight"): lambda parts: False,
    (cohort_tables, "shown_partition"): lambda counts: [
        "hidden" if count == NO_OUTCOME else str(count) for count in counts
    ],
}


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (EVERY_CELL, ["a cell says", "a step of a ROC curve is 1 patients"]),
        (NO_COVER, ["count of smoker by subtraction", "the flow gives a count by subtraction"]),
    ],
)
def test_the_scan_finds_what_a_careless_report_would_show(
    benchmarks, disclosures, cli, monkeypatch, faults, expected
):
    shutil.copytree(benchmarks / "mixed", "out")
    for target, careless in faults.items():
        monkeypatch.setattr(*target, careless)
    cli("report", "out=out")
    findings = " ".join(disclosures(Path("out")))
    assert [text for text in expected if text not in findings] == []


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("folds.csv", IDS[200], f"folds.csv names {IDS[200]}"),
        ("index.html", f"<!-- {IDS[5]} -->", f"index.html names {IDS[5]}"),
        ("index.html", "<text>kuru</text>", "the report names kuru"),
        ("index.html", "<p>7 of 300 patients left.</p>", "a sentence says 7 of 300 patients"),
    ],
)
def test_the_scan_finds_what_is_planted(benchmarks, disclosures, tmp_path, file, text, expected):
    shutil.copytree(benchmarks / "refused/report", tmp_path / "report")
    with (tmp_path / "report" / file).open("a", encoding="utf-8") as planted:
        planted.write(text)
    assert disclosures(tmp_path) == [expected]
