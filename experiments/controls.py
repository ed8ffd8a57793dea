"""The tables of the `time` and `ontology` experiments.

python experiments/controls.py NAME DIR    # copy the results from a finished out=DIR, then as below
python experiments/controls.py NAME        # write NAME/table.md from the results in NAME/
"""

import sys
from pathlib import Path

import pandas as pd

from cohortkg.sweep.results import load_results

# The setting that each experiment varies, with the value that the others are compared to.
BASELINES = {"time": "none", "ontology": "random"}
COLUMNS = [
    "run",
    "cohort",
    "schema",
    "time",
    "model",
    "ontology",
    "seed",
    "fold",
    "auc",
    "epochs",
    "train_seconds",
]


def collect(out: Path, folder: Path) -> None:
    results = load_results(out)
    if not results.is_complete:
        sys.exit(f"{out} lacks some runs. Run the benchmark again; it keeps finished folds.")
    best = {study.name: study.best_possible for study in results.studies}
    encoders = {
        run.name: run.record.settings.get("ontology.model") for study in results.studies for run in study.runs
    }
    scores = results.scores[COLUMNS]
    scores = scores.assign(best_possible=scores["cohort"].map(best), label_model=scores["run"].map(encoders))
    scores.dropna(axis=1, how="all").round(6).to_csv(folder / "folds.csv", index=False)
    results.comparisons.to_csv(folder / "comparisons.csv", index=False, float_format="%.6g")


def table(folder: Path) -> str:
    factor, baseline = folder.name, BASELINES[folder.name]
    scores = pd.read_csv(folder / "folds.csv", keep_default_na=False)
    tests = pd.read_csv(folder / "comparisons.csv").set_index(["a", "b"])
    lines = [
        f"| Cohort (best possible AUC) | Model | `{factor}` | AUC ± SD | Against `{baseline}` (95% interval) "
        "| p Holm | Verdict |",
        "|---|---|---|---|---|---|---|",
    ]
    for (cohort, model, schema), rows in scores.groupby(["cohort", "model", "schema"], sort=False):
        reference = rows["run"][rows[factor] == baseline].iloc[0]
        heading = [f"{cohort} ({rows['best_possible'].iloc[0]:.3f})", f"{model} {schema}".strip()]
        for (run, value), own in rows.groupby(["run", factor], sort=False):
            encoder = own.iloc[0].get("label_model", "").rpartition("/")[2]
            score = f"{own['auc'].mean():.3f} ± {own['auc'].std():.3f}"
            # A large sweep tests only the pairs that include its best runs.
            test = against(tests.loc[reference, run]) if (reference, run) in tests.index else ["", "", ""]
            lines.append(
                " | ".join(["", *heading, value + f" ({encoder})" * bool(encoder), score, *test, ""]).strip()
            )
            heading = ["", ""]
    return "\n".join(lines) + "\n"


def against(test: pd.Series) -> list[str]:
    """The stored test is of the baseline less the run, so it is turned round."""
    gain, low, high = (f"{round(-test[key], 3) + 0.0:+.3f}" for key in ("difference", "ci_high", "ci_low"))
    verdict = {"better": "worse", "worse": "**better**"}.get(test["verdict"], test["verdict"])
    return [
        f"{gain} ({low} to {high})",
        "<0.001" if test["p_holm"] < 0.001 else f"{test['p_holm']:.3f}",
        verdict,
    ]


def main() -> None:
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in BASELINES:
        sys.exit(__doc__)
    folder = Path(__file__).with_name(sys.argv[1])
    if len(sys.argv) == 3:
        collect(Path(sys.argv[2]), folder)
    text = table(folder)
    (folder / "table.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
