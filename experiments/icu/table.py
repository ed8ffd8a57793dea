"""Write table.md from folds.csv."""

from pathlib import Path

import pandas as pd

from cohortkg.comparison.statistics import holm, paired_test, verdict

FOLDER = Path(__file__).parent
TEST_TO_TRAIN = 1 / 8
# Each table: its parts, and the run that the others are set against.
TABLES = {
    "The defaults": (["defaults"], "xgboost"),
    "Single timed measurements": (["views", "single"], "xgboost"),
    "Ablation and attempts, on summaries": (["ablation", "confirmation"], "rgcn/sphn"),
}


def table(scores: pd.DataFrame, parts: list[str], reference: str) -> str:
    lines = [
        f"| Set | Run | AUC ± SD | Slope | Against `{reference}` (95% interval) | p Holm | Verdict |",
        "|---" * 7 + "|",
    ]
    for letter, rows in scores[scores["part"].isin(parts)].groupby("set"):
        every = scores[scores["set"] == letter]
        aucs, slopes = (
            every.pivot(index="fold", columns="run", values="auc"),
            every.groupby("run")["slope"].first(),
        )
        tests = {
            run: paired_test(aucs[run] - aucs[reference], TEST_TO_TRAIN)
            for run in rows["run"].unique()
            if run != reference
        }
        adjusted = dict(zip(tests, holm([test.p_corrected for test in tests.values()]), strict=True))
        for run in [reference, *tests]:
            cells = [
                letter.upper(),
                run,
                f"{aucs[run].mean():.4f} ± {aucs[run].std():.3f}",
                f"{slopes[run]:.2f}",
                "",
                "",
                "",
            ]
            if test := tests.get(run):
                cells[4:] = [
                    f"{test.difference:+.4f} ({test.ci_low:+.4f} to {test.ci_high:+.4f})",
                    f"{adjusted[run]:.3f}",
                    verdict(test.difference, adjusted[run], test.p_equivalent),
                ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def tables() -> str:
    scores = pd.read_csv(FOLDER / "folds.csv")
    return "\n".join(f"## {title}\n\n{table(scores, *chosen)}\n" for title, chosen in TABLES.items())


if __name__ == "__main__":
    (FOLDER / "table.md").write_text(tables(), encoding="utf-8")
