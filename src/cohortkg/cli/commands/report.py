"""Write a benchmark's report again from its stored results. It trains nothing and needs no source file.

    cohortkg report out=DIR

The exit status is 1 if a run that the last sweep asked for is missing.
"""

from typing import TYPE_CHECKING

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation
from cohortkg.cli.terminal import print_table

if TYPE_CHECKING:
    from cohortkg.sweep.results import Results

__all__ = ["run", "show"]


_MOST_SCHEMAS = 8
_MOST_ROWS = 15


def run(invocation: Invocation) -> int:
    from cohortkg.report.benchmark import write_report

    return show(write_report(typed(invocation.config()["out"], str, "out")))


def show(results: "Results") -> int:
    """Print the results, and give the exit status."""
    from cohortkg.cohort.plausibility import implausible
    from cohortkg.report.benchmark.answer import answer
    from cohortkg.report.benchmark.breakdowns import calibration_table, subgroup_table
    from cohortkg.report.benchmark.cautions import cautions
    from cohortkg.report.benchmark.precision import Precision
    from cohortkg.report.benchmark.ranges import range_sentences
    from cohortkg.report.benchmark.scorecard import scorecard
    from cohortkg.report.benchmark.single_features import one_feature_sentences
    from cohortkg.report.benchmark.tables import comparison_table, run_table

    for study in results.studies:
        shown, alone = Precision(study), results.single_features[study]
        comparisons = comparison_table(shown).drop(columns=["p plain", "p corrected"])
        tables = [
            (study.name, run_table(shown)),
            ("Calibration", calibration_table(shown)),
            ("Sites and subgroups", subgroup_table(shown)),
            ("Differences", comparisons),
        ]
        for title, table in tables:
            if len(table):
                more = f" (the first {_MOST_ROWS} of {len(table):,})" * (len(table) > _MOST_ROWS)
                print_table(table.head(_MOST_ROWS), title + more)
        if 2 < len((schemas := scorecard(shown)).columns) <= 1 + _MOST_SCHEMAS:
            print_table(schemas, "Schemas")
        print(*answer(shown), *one_feature_sentences(shown, alone), *cautions(shown, alone), sep="\n")
        print(*range_sentences(implausible(study.dataset.cohort), exact=True), "", sep="\n")
    print(f"Report: {results.folder.report / 'index.html'}")
    if results.failures:
        print(f"Every reason: {results.folder.private / 'runs.json'}")
    return 0 if results.is_complete else 1
