"""Show which terms an ontology embedding puts together.

    cohortkg neighbours ontology=labels 'of=[nimodipine,heart rate]'
    cohortkg neighbours ontology=owl2vec 'ontology.files=[sphn_rdf_schema.ttl]' whole_ontology=true
    cohortkg neighbours ontology=ancestors cohort=table cohort.path=F cohort.file=cohort.yaml

The whole list goes to DIR/private/neighbours.csv, as it may name a level or code that one patient has.
"""

from cohortkg.arguments import typed
from cohortkg.cli.config import Invocation, chosen_template, create
from cohortkg.cli.terminal import print_table

__all__ = ["run"]

_MOST_SHOWN = 40


def run(invocation: Invocation) -> int:
    import pandas as pd

    from cohortkg.api.neighbours import find_neighbours

    settings = invocation.config()
    options = {key: settings[key] for key in ("time", "of", "k", "whole_ontology", "seed")}
    ontology, template = create(settings, "ontology"), chosen_template(settings)
    found = find_neighbours(create(settings, "cohort"), ontology, schema=template, **options)
    path = found.save(typed(settings["out"], str, "out"))

    rows = [
        (
            own["label"].iloc[0] or term,
            "; ".join(
                f"{row.neighbour_label or row.neighbour} {row.similarity:.2f}" for row in own.itertuples()
            ),
        )
        for term, own in found.table.groupby("term", sort=False)
    ]
    if rows:
        print_table(pd.DataFrame(rows[:_MOST_SHOWN], columns=["Term", "Nearest, with cosine similarity"]))
    else:
        print("The arm puts none of these terms near another.")
    if len(rows) > _MOST_SHOWN:
        print(f"And {len(rows) - _MOST_SHOWN:,} more terms. Choose some with 'of=[text,text]'.")
    if found.coverage:
        print(f"Here {found.coverage.source}.")
    print(f"The whole list: {path}")
    return 0
