"""Each source through the command line, from its files to a graph, a report or a refusal."""

import re
from pathlib import Path

import pandas as pd
import pytest

QUICK = ("folds.n=3", "folds.only=[0]", "model.steps=6", "importance=false", "threads=1", "out=out")


def test_the_demos_haemorrhage_cohort_builds_and_is_too_small_to_benchmark(cli, shared):
    demo = ("cohort=mimic", f"cohort.path={shared / 'data/mimic-iv-demo'}")
    assert cli("build", *demo, "output=graph.nt").status == 0
    assert set(re.findall(r"/patient-(\d+)>", Path("graph.nt").read_text("utf-8"))) == {
        "10020187",
        "10027602",
    }

    done = cli("benchmark", *demo, "out=out")
    assert done.status == 2
    assert "too small" in done.err
    assert not list(Path("out/report").iterdir())


def test_the_demos_icu_cohort_runs_to_a_report_without_any_subject(cli, shared):
    demo = shared / "data/mimic-iv-demo"
    done = cli("benchmark", "cohort=mimic_icu", f"cohort.path={demo}", "model=rgcn,logreg", *QUICK)
    assert done.status == 0
    assert set(pd.read_csv("out/report/folds.csv")["run"]) == {"rgcn/sphn", "rgcn/caresm", "logreg"}
    report = "".join(file.read_text("utf-8") for file in Path("out/report").iterdir())
    subjects = pd.read_csv(next(demo.glob("hosp/patients.*")), dtype=str)["subject_id"]
    assert len(subjects) == 100
    assert not set(subjects) & set(re.findall(r"(?<![\d.])\d{8}(?!\d)", report))


@pytest.mark.parametrize(("rare", "remedy"), [(6, "use folds.n=6, or merge"), (2, "Add patients, or merge")])
def test_a_class_too_small_for_the_folds_is_refused_with_a_remedy_that_works(cli, rare, remedy):
    table = pd.DataFrame(
        {"age": [30 + 7 * (row // 2) % 50 for row in range(80)], "end": ["home", "ward"] * 40}
    )
    table.loc[: rare - 1, "end"] = "hospice"
    table.to_csv("stays.csv", index_label="patient_id")
    command = (
        "benchmark",
        "cohort=table",
        "cohort.path=stays.csv",
        "cohort.outcome=end",
        "model=logreg",
        "threads=1",
        "importance=false",
    )

    done = cli(*command)

    assert done.status == 2
    assert f"is too small for 10 folds: the class 'hospice' of 'end' has {rare} of its 80" in done.err
    assert remedy in done.err
    assert "class holds 0, 1" in done.err
    Path("merged.yaml").write_text("format: 1\ncolumns:\n  end: {recode: {hospice: ward}}\n")
    assert cli(*command, "folds.n=6" if rare == 6 else "cohort.file=merged.yaml").status == 0


def test_a_landmark_in_days_and_what_it_leaves_out(cli):
    Path("t.csv").write_text("id,age\na,61\nb,47\n")
    Path("e.csv").write_text("id,days,feature\na,10,fall\na,200,fall\nb,364,fall\nb,365,fall\n")
    command = (
        "describe",
        "cohort.path=t.csv",
        "cohort.events=e.csv",
        "cohort.all_at_risk=true",
        "cohort.baseline=[age]",
    )
    assert "(15.21 days) leaves out 3 of 6 observations" in cli(*command, "cohort.landmark=365").err
    assert "(365 days) leaves out 1 of 6 observations" in cli(*command, "cohort.landmark=365d").err


def test_what_is_known_only_at_discharge_or_after_the_landmark_never_reaches_the_graph(cli):
    Path("stays.csv").write_text("patient_id,age,length_of_stay,died\na,61,9,no\nb,47,30,yes\n")
    times = {"before": "23:59", "at": "24:00", "after": "24:01", "billed": ""}
    Path("events.csv").write_text(
        "patient_id,time,feature\n" + "".join(f"a,{t},{name}\n" for name, t in times.items())
    )
    cohort = ("cohort=table", "cohort.path=stays.csv", "cohort.events=events.csv", "cohort.outcome=died")
    build = (
        "build",
        *cohort,
        "cohort.landmark=24",
        "cohort.all_at_risk=true",
        "schema=caresm",
        "output=graph.nt",
    )

    def features():
        return set(re.findall(r"/feature/(\w+)>", Path("graph.nt").read_text("utf-8")))

    for settings, named in (
        (["cohort.baseline=[age]", "cohort.exclude=[length_of_stay]"], "billed"),
        (["cohort.baseline=[age]", "cohort.exclude=[billed]"], "length_of_stay"),
    ):
        done = cli(*build, *settings)
        assert (done.status, Path("graph.nt").exists()) == (2, False)
        assert named in done.err
        assert "baseline" in done.err

    assert cli(*build, "cohort.baseline=[age]", "cohort.exclude=[length_of_stay,billed]").status == 0
    assert features() == {"age", "before"}
    assert cli(*build, "cohort.baseline=[age,billed]", "cohort.exclude=[length_of_stay]").status == 0
    assert features() == {"age", "before", "billed"}
