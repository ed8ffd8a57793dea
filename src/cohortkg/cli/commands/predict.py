"""Score new patients with a saved model, or assign them to saved clusters.

    cohortkg predict fitted=MODEL cohort.path=F output=F.csv
    cohortkg predict fitted=MODEL cohort.path=F explain=PATIENT
    cohortkg predict fitted=STRATIFY_OUT cohort.path=F cohort.outcome=EVENT cohort.follow_up=TIME out=DIR

The patients are read as the training patients were, and need no outcome. Give only the `cohort.` settings
that differ, such as cohort.events=FILE. For clusters, DIR/report/ says whether the patients replicate them.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, create
from cohortkg.cli.quoting import key_of
from cohortkg.cli.sweeping import Settings
from cohortkg.cli.terminal import print_table
from cohortkg.errors import InputError, counted
from cohortkg.storage import OutputFolder, output_file

if TYPE_CHECKING:
    from cohortkg.api.predict import Assignments
    from cohortkg.saved.description import CohortDescription

__all__ = ["run"]

_EXPLAINED = 10


def run(invocation: Invocation) -> int:
    from cohortkg.api.predict import Assignments, load_model, predict
    from cohortkg.saved.clusters import FittedClusters

    config = invocation.config()
    fitted = load_model(typed(config["fitted"], Path, "fitted"))
    patient, out = typed(config["explain"], str | None, "explain"), typed(config["out"], str, "out")
    if patient is not None and isinstance(fitted, FittedClusters):
        raise InputError(
            "explain= is for models. The report of `stratify` says what sets each cluster apart."
        )
    output = typed(config["output"], Path | None, "output")
    output = output_file(output or OutputFolder.open(out, "predict").private / "predictions.csv")

    patients, settings = _new_patients(invocation, config, fitted.cohort)
    result = predict(fitted, patients, event=config["event"], **settings)
    moved = None if patient is None or isinstance(result, Assignments) else result.explain(patient)
    # The report comes first: unlike `output`, it can still be refused, and then nothing has been written.
    folder = result.save_report(out) if isinstance(result, Assignments) and result.replication else None
    result.save(output)
    count = len(result.predictions)
    print(f"Wrote the predictions for {counted(count, 'patient')} to {output}.")
    if not isinstance(fitted, FittedClusters):
        print(f"Each is {fitted.settings.get('predicts', fitted.task.outcome)}.")
    if result.allowed:
        print(f"Let through by checks.allow: {'; '.join(result.allowed)}.")
    if moved is not None:
        shown = moved.head(_EXPLAINED).map(lambda cell: f"{cell:+z.3g}" if isinstance(cell, float) else cell)
        print_table(
            shown.rename(columns={"compared_with": "compared with"}),
            f"What moved the prediction for {patient}",
        )
    if isinstance(result, Assignments):
        _show_replication(result, folder)
    return 0


def _new_patients(
    invocation: Invocation, config: Settings, saved: "CohortDescription"
) -> tuple[Any, Settings]:
    """A path with the settings that the user gave; or a dataset, if its source is not the model's."""
    from cohortkg.saved.reading import shipped_sources

    typed_keys, sources = {key_of(override) for override in invocation.overrides}, shipped_sources()
    target, own = config["cohort"].get("_target_"), saved.source.name if saved.source else "table"
    is_chosen = "cohort" in typed_keys or target != sources["table"]["_target_"]
    if is_chosen and not (
        (saved.source or saved.cohort_file) and target == sources.get(own, {}).get("_target_")
    ):
        return create(config, "cohort", repeated="single", min_patients=1), {}
    defaults = sources[own if is_chosen else "table"]
    settings = {
        key: value
        for key, value in config["cohort"].items()
        if f"cohort.{key}" in typed_keys or value != defaults.get(key)
    }
    return settings.pop("path", None), settings


def _show_replication(result: "Assignments", folder: OutputFolder | None) -> None:
    from cohortkg.report.stratify.replication import replication_findings, replication_table

    if result.clusters.fidelity < 1:
        print(
            f"{result.clusters.method} cannot place a new patient, so a rule stands in for it. It gives "
            f"{result.clusters.fidelity:.0%} of the first cohort their own cluster."
        )
    if result.replication is None or folder is None:
        print("The patients are too few to tell whether they replicate the clusters.")
        return
    print_table(replication_table(result.replication, exact=True))
    print(
        *replication_findings(result.replication, exact=True),
        f"\nReport: {folder.report / 'index.html'}",
        sep="\n",
    )
