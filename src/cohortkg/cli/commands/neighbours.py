"""Show which terms an ontology embedding puts together.

    cohortkg neighbours ontology=labels 'of=[nimodipine,heart rate]'
    cohortkg neighbours ontology=owl2vec 'ontology.files=[sphn_rdf_schema.ttl]' whole_ontology=true
    cohortkg neighbours ontology=ancestors cohort=table cohort.path=F cohort.file=cohort.yaml

The whole list goes to DIR/private/neighbours.csv, as it may name a level or code that one patient has.
"""

from cohortkg.arguments import typed, typed_arguments
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table
from cohortkg.storage import OutputFolder, write_csv

__all__ = ["run"]

_MOST_SHOWN = 40


def run(invocation: Invocation) -> int:
    import pandas as pd

    from cohortkg.ontology.neighbours import neighbours

    settings = invocation.config()
    given = {key: settings[key] for key in ("time", "of", "k", "whole_ontology", "seed")}
    given["of"] = given["of"] if isinstance(given["of"], list) else [given["of"]]
    options = typed_arguments(neighbours, given)
    ontology = create(settings, "ontology")
    template = chosen_template(settings)
    cohort = create(settings, "cohort").cohort
    coverage = ontology.coverage(cohort, template, options["time"])
    table = neighbours(ontology, cohort, template, **options)
    path = OutputFolder.open(typed(settings["out"], str, "out"), "neighbours").private / "neighbours.csv"
    write_csv(path, table.round(4))

    rows = [
        (
            own["label"].iloc[0] or term,
            "; ".join(
                f"{row.neighbour_label or row.neighbour} {row.similarity:.2f}" for row in own.itertuples()
            ),
        )
        for term, own in table.groupby("term", sort=False)
    ]
    if rows:
        print_table(pd.DataFrame(rows[:_MOST_SHOWN], columns=["Term", "Nearest, with cosine similarity"]))
    else:
        print("The arm puts none of these terms near another.")
    if len(rows) > _MOST_SHOWN:
        print(f"And {len(rows) - _MOST_SHOWN:,} more terms. Choose some with 'of=[text,text]'.")
    if coverage:
        print(f"Here {coverage.source}.")
    print(f"The whole list: {path}")
    return 0
