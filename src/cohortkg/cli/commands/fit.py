"""Train one model on a whole cohort, and save it for `predict`.

    cohortkg fit cohort=table cohort.path=F cohort.outcome=COL model=xgboost output=MODEL
    cohortkg fit schema=caresm model=rgcn output=MODEL

The cohort and its graph pass the checks of `benchmark`, which is the command that says how well a model does.
MODEL is a folder with no pickle in it. It holds no patient's record, but it does hold the levels and values
that were seen of each feature, so only its owner can read it.
"""

from pathlib import Path

from cohortkg.arguments import typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_source, chosen_template, create

__all__ = ["run"]


def run(invocation: Invocation) -> int:
    from cohortkg.api.fit import SETTINGS, fit
    from cohortkg.checks import Checks
    from cohortkg.models import as_model
    from cohortkg.saved.folder import check_destination
    from cohortkg.saved.training import refuse_unsavable

    config = invocation.config()
    settings = {key: config[key] for key in SETTINGS} | {
        "ontology": create(config, "ontology"),
        "checks": Checks(**typed_arguments(Checks, config["checks"], "checks.")),
    }
    # What can be refused without the cohort is refused before it is read.
    model, template = as_model(create(config, "model")), chosen_template(config)
    refuse_unsavable(model)
    output = check_destination(typed(config["output"], Path, "output"))

    fitted = fit(
        create(config, "cohort"), model=model, schema=template, source=chosen_source(config), **settings
    )
    fitted.save(output)
    print(
        f"Fitted {fitted.model} to {fitted.task.outcome!r} on {fitted.cohort.patients:,} patients and "
        f"{len(fitted.cohort.features):,} features. It predicts {fitted.settings['predicts']}."
    )
    if fitted.allowed:
        print(f"Let through by checks.allow: {'; '.join(fitted.allowed)}.")
    print(f"Saved in {output}. It holds values of the training patients, so keep it as you keep their data.")
    return 0
