"""A score is a fraction of counts. Try to solve every number in `report/` for the counts that it hides.

Each attempt is made again with the control switched off, and must then succeed.
"""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_svg import FigureCanvasSVG

import cohortkg
from cohortkg import Folds, Run
from cohortkg.models import as_model
from cohortkg.report import cohort_tables
from cohortkg.report.benchmark import write_report
from cohortkg.report.benchmark.precision import Precision

FOLDS, MODELS, LABS = Folds(n=3), ("logreg", "best_feature"), ["lab0", "lab1", "lab2"]
TASKS = {
    "classification": ({"outcome": "died"}, {}),
    "survival": ({"outcome": "died", "follow_up": "days"}, {"horizon": "900d"}),
    "regression": ({"outcome": "cost"}, {}),
}
# The columns of the CSV files that do not depend on any patient's score.
NO_SCORES = ["seed", "fold", "epochs", "train_seconds", "confidence"]


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The axes of the latest reports' figures. Their data is read in place of the SVG that is made of it."""
    axes = []

    def record(canvas, file, **options):
        axes.extend(canvas.figure.axes)
        file.write("<svg></svg>")

    monkeypatch.setattr(FigureCanvasSVG, "print_svg", record)
    return axes


@pytest.fixture
def without_control(monkeypatch, drawn):
    """Write a report again with every score in full, and with nothing hidden but the small cells."""

    def write(results):
        drawn.clear()
        monkeypatch.setattr(Precision, "of_report", lambda study, studies: Precision(study))
        monkeypatch.setattr(
            cohort_tables, "shown_grid", lambda grid: np.where((grid > 0) & (grid < 11), "hidden", "shown")
        )
        write_report(results)

    return write


def frame_of(seed, patients, deaths):
    rng = np.random.default_rng(seed)
    died = rng.permutation(np.arange(patients) < deaths)
    frame = pd.DataFrame(rng.normal(size=(patients, 3)) + np.outer(died, [0.8, 0.4, 0]), columns=LABS)
    return frame.assign(
        id=[f"P{number:04}" for number in range(patients)],
        died=died,
        days=rng.uniform(10, np.where(died, 800, 2000)),
        cost=frame["lab0"] + rng.normal(size=patients),
    )


def run(out, *frames, task="classification", models=MODELS, folds=FOLDS, **settings):
    reading, horizon = TASKS[task]
    runs = []
    for number, frame in enumerate(frames):
        known = [name for name in frame if name.startswith(("lab", "smoker"))]
        dataset = replace(cohortkg.from_frame(frame, known=known, **reading), name=f"ward{number}")
        each = {"task": task, "folds": folds, **horizon, **settings}
        runs += [(dataset, Run(model=as_model(model), **each)) for model in models]
    results = cohortkg.benchmark_runs(runs, out, threads=1)
    assert not results.failures
    return results


def page_of(out):
    return unescape((out / "report/index.html").read_text(encoding="utf-8"))


def scores_of(out):
    """The last study's rows of `folds.csv`."""
    scores = pd.read_csv(out / "report/folds.csv")
    return scores[scores["cohort"] == scores["cohort"].iloc[-1]]


def resolution(values):
    """The coarsest grid on which all the values lie, which is all that a reader knows of their rounding."""
    values, steps = np.asarray(values, float), (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4, 1e-5, 1e-6)
    values = values[~np.isnan(values)]
    return next((s for s in steps if np.allclose(values / s, np.rint(values / s), rtol=0, atol=1e-4)), 1e-9)


def could_be(values, step, denominator):
    """Whether each value could be the rounding of a whole number over the denominator."""
    values = np.asarray(values.dropna())
    return (np.abs(values - np.rint(values * denominator) / denominator) <= step / 2 + 1e-12).all()


def possible_sizes(out, candidates):
    """The numbers of patients and deaths under which stratified folds could give the shared AUCs."""
    scores, possible = scores_of(out), set()
    step = resolution(scores["auc"])
    for patients, deaths in candidates:
        sizes = {patients // FOLDS.n, -(-patients // FOLDS.n)}
        cases = {deaths // FOLDS.n, -(-deaths // FOLDS.n)}
        # No two patients have the same markers, so the predictions have no ties.
        if all(
            any(could_be(own, step, c * (n - c)) for n in sizes for c in cases)
            for _, own in scores.groupby("fold")["auc"]
        ):
            possible.add((patients, deaths))
    return possible


def too_exact(out, drawn):
    """The places where a number of the last study is fine enough to tell one patient in a hundred."""
    report, folds = out / "report", scores_of(out)
    pairs, importance = (pd.read_csv(report / f"{name}.csv") for name in ("comparisons", "importance"))
    tables = {
        "folds.csv": folds,
        "comparisons.csv": pairs[pairs["a"].isin(folds["run"])],
        "importance.csv": importance[importance["run"].isin(folds["run"])],
    }
    numbers = {
        name: table.select_dtypes("number").drop(columns=NO_SCORES, errors="ignore").to_numpy().ravel()
        for name, table in tables.items()
    }
    # The page holds each of the other tables. Those of the cohort are left to `small_counts`.
    section = page_of(out).split("<section>")[-1].split("<h2>Methods")[0]
    section = re.sub(r"(?s)<h2>The cohort.*?(?=<h2>)|\[quartiles\].*?\]", "", section)
    numbers["the page"] = np.array(re.findall(r"\d+\.\d+", section), float)
    # A p-value or a penalty of one digit tells no more than its order of magnitude.
    for name in ("comparisons.csv", "the page"):
        numbers[name] = [number for number in numbers[name] if float(f"{number:.0e}") != number]
    numbers["the plots"] = plotted_scores(drawn, studies=page_of(out).count("<section>"))
    return {name for name, own in numbers.items() if resolution(own) < 0.01}


def plotted_scores(drawn, studies):
    """Every position along an axis of scores, and every number written beside one, in the last study."""
    axes = [own for own in drawn if re.search(r"AUC|Harrell's C|R²", own.get_xlabel())]
    positions = []
    for own in axes[len(axes) - len(axes) // studies :]:
        positions += [x for line in own.lines for x in np.ravel(line.get_xdata())]
        positions += [x for bar in own.patches for x in (bar.get_x(), bar.get_width())]
        positions += [
            x for lines in own.collections for path in lines.get_paths() for x in path.vertices[:, 0]
        ]
        positions += re.findall(r"\d+\.\d+", " ".join(text.get_text() for text in own.texts))
    return positions


EVERYWHERE = {"folds.csv", "comparisons.csv", "importance.csv", "the page", "the plots"}
SMALL_CLASS = {(300, deaths) for deaths in range(4, 12)}
FEW_LEFT = {(patients, 120) for patients in range(400, 413)}


@pytest.mark.parametrize("task", ["classification", "survival"])
def test_the_size_of_a_small_class_does_not_follow(task, tmp_path, drawn, small_counts, without_control):
    results = run(tmp_path, frame_of(0, 300, 7), task=task)
    assert (small_counts(tmp_path), too_exact(tmp_path, drawn)) == ([], set())
    assert not re.search(r"\b293\b|2\.3%|97\.7%", page_of(tmp_path))
    assert (
        scores_of(tmp_path)
        .filter(["accuracy", "brier", "log_loss", "auprc", "macro_f1"])
        .isna()
        .all(axis=None)
    )
    assert resolution(pd.read_csv(tmp_path / "private/scores.csv")["score"]) < 1e-6
    assert task == "survival" or possible_sizes(tmp_path, SMALL_CLASS) == SMALL_CLASS

    without_control(results)
    assert too_exact(tmp_path, drawn) == EVERYWHERE
    if task == "classification":
        assert (300, 7) in (found := possible_sizes(tmp_path, SMALL_CLASS)) and len(found) <= 2


def test_nor_does_the_number_of_a_few_censored_patients(tmp_path, drawn, small_counts, without_control):
    def folds_with_censoring():
        """In any other fold, every pair of patients is comparable."""
        scores = scores_of(tmp_path)
        step = resolution(scores["c_index"])
        return sum(not could_be(own, step, 40 * 39 / 2) for _, own in scores.groupby("fold")["c_index"])

    frame = frame_of(0, 200, 197).assign(days=lambda rows: np.where(rows["died"], 2, 0.5) * rows["days"])
    results = run(tmp_path, frame, task="survival", folds=Folds(n=5), importance=False)
    assert (small_counts(tmp_path), too_exact(tmp_path, drawn), folds_with_censoring()) == ([], set(), 0)
    assert "197" not in page_of(tmp_path)

    without_control(results)
    assert folds_with_censoring() == 3


@pytest.mark.parametrize("task", TASKS)
def test_nor_do_the_few_by_whom_two_cohorts_differ(task, tmp_path, drawn, small_counts, without_control):
    first = frame_of(0, 412, 120)
    second = first.drop(first.index[~first["died"]][:3])
    if task == "regression":
        # Without identifiers, and with other features, the two cohorts seem to have nobody in common.
        first, second = first.drop(columns="id"), second.drop(columns=["id", "lab2"])
    results = run(tmp_path, first, second, task=task)
    assert (small_counts(tmp_path), too_exact(tmp_path, drawn)) == ([], set())
    assert not re.search(r"(?<![.\d])(409|289)\b", page_of(tmp_path))
    assert not [
        file for file in tmp_path.glob("report/*-study2.*") if re.search("curves|kaplan|calib", file.name)
    ]
    assert task != "classification" or possible_sizes(tmp_path, FEW_LEFT) == FEW_LEFT

    without_control(results)
    assert too_exact(tmp_path, drawn) == EVERYWHERE
    assert "409 patients" in page_of(tmp_path)
    if task == "classification":
        assert (409, 120) in (found := possible_sizes(tmp_path, FEW_LEFT)) and len(found) <= 3


def with_places(frame):
    """`Tristan` has 6 patients, `west` has 24 of whom 4 died, and each is also a place of birth."""
    rank = frame.groupby("died").cumcount()
    places = np.where(frame.index % 2, "north", "south").astype(object)
    places[rank < np.where(frame["died"], 7, 23)] = "west"
    places[rank < 3] = "Tristan"
    return frame.assign(site=places, born=places)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "design", [{"folds": Folds(by="site")}, {"subgroups": ("born",)}], ids=["site", "born"]
)
def test_nor_does_a_small_site_or_subgroup(task, design, tmp_path, drawn, small_counts, without_control):
    def scored():
        table = pd.read_csv(tmp_path / "report/table-subgroups.csv")
        by_fold = scores_of(tmp_path).dropna(subset="score").get("test_set", ())
        digits = re.findall(r"\d\.\d+", table.to_string())
        return {*table["Level"], *by_fold}, resolution(digits)

    frame, is_by_site = with_places(frame_of(0, 300, 120)), "folds" in design
    results = run(tmp_path, frame, task=task, models=MODELS[:1], importance=False, **design)
    assert small_counts(tmp_path) == []
    assert "Tristan" not in "".join(file.read_text("utf-8") for file in tmp_path.glob("report/*"))
    levels, step = scored()
    assert (levels, step >= 0.01) == ({"north", "south"}, True)
    assert not is_by_site or too_exact(tmp_path, drawn) == set()

    without_control(results)
    assert scored() == ({"north", "south", "west", "Tristan"}, 0.001)
    assert not is_by_site or too_exact(tmp_path, drawn) == {"folds.csv", "the page", "the plots"}
    if is_by_site and task != "regression":
        assert "Table 1 gives a count of the test sets by subtraction" in small_counts(tmp_path)


def test_a_metric_that_tells_the_prevalence_is_hidden_with_the_class(tmp_path):
    run(tmp_path, frame_of(0, 300, 7), metric="brier")
    for name, column in (("folds", "score"), ("comparisons", "difference"), ("importance", "importance")):
        assert pd.read_csv(tmp_path / f"report/{name}.csv")[column].isna().all()
    page = re.sub(
        r"(?s)<h2>The cohort.*?(?=<h2>)|<td>[a-z]+ [^<]*", "", page_of(tmp_path).split("<section>")[1]
    )
    assert "0.02" not in page and "<svg" not in page
    assert "Its test Brier score would disclose a small count" in page


def test_the_scores_of_a_cross_table_do_not_give_its_small_cell(tmp_path):
    rows = np.arange(300)
    frame = pd.DataFrame({"id": rows, "smoker": np.where((rows < 4) | (rows > 220), "yes", "no")})
    run(tmp_path, frame.assign(died=rows < 100), models=["logreg"])
    assert scores_of(tmp_path)[["auc", "brier", "accuracy"]].isna().all(axis=None)
    assert "has a test AUC of 0.7." in page_of(tmp_path)


def test_the_rows_of_one_person_count_as_one_patient(tmp_path):
    frame = frame_of(0, 300, 100).drop(columns=["days", "cost"])
    frame["person"] = [f"Q{min(number, 284)}" for number in range(300)]
    frame["kuru"] = np.where(frame["person"] == "Q284", frame["lab0"] + 5, np.nan)
    dataset = cohortkg.from_frame(frame, outcome="died", id="id", group="person")
    cohortkg.benchmark(dataset, models="logreg", folds=FOLDS, out=tmp_path, threads=1)
    shared = "".join(path.read_text() for path in (tmp_path / "report").iterdir())
    assert "285 patients, with about 300 rows" in shared
    assert "kuru" not in shared
