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


def run(invocation: Invocation) -> int:
    from cohortkg.report.benchmark import write_report
    from cohortkg.sweep.results import load_results

    results = load_results(typed(invocation.config()["out"], str, "out"))
    write_report(results)
    return show(results)


def show(results: "Results") -> int:
    """Print the results, and give the exit status."""
    from cohortkg.report.benchmark.single_features import one_feature_sentences, range_sentences
    from cohortkg.report.benchmark.text import answer, cautions, comparison_table, run_table

    for study in results.studies:
        if study.runs:
            print_table(run_table(study), study.name)
        if not study.comparisons.empty:
            print_table(comparison_table(study).drop(columns=["p plain", "p corr."]))
        diagnosis = results.diagnoses[study]
        print(*answer(study), *one_feature_sentences(study, diagnosis), sep="\n")
        print(*cautions(study), *range_sentences(diagnosis, exact=True), "", sep="\n")
    print(f"Report: {results.folder.report / 'index.html'}")
    if results.failures:
        print(f"Every reason: {results.folder.private / 'runs.json'}")
    return 0 if results.is_complete else 1
