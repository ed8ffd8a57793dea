"""Find subgroups of patients without imputing what is missing, and test whether they hold.

    cohortkg stratify                    # a synthetic clinic with six planted groups
    cohortkg stratify cohort=table cohort.path=F cohort.id=COL label=COL k=6 out=DIR
    cohortkg stratify cohort=table cohort.path=F 'held_out=[CRP,ESR]' '+cutoffs.TSH=[0.4,4]'

DIR/report/ holds aggregates only. DIR/private/ holds each patient's cluster, the map and the graph.
"""

from cohortkg.arguments import listed, typed_arguments
from cohortkg.cli.config import Invocation, create
from cohortkg.cli.terminal import print_table
from cohortkg.storage import OutputFolder

__all__ = ["run"]


def run(invocation: Invocation) -> int:
    from cohortkg.checks import Checks
    from cohortkg.report.stratify import write_stratification
    from cohortkg.report.stratify.text import cluster_table, findings, warnings
    from cohortkg.stratify import MissingnessSettings, Settings, stratify

    config = invocation.config()
    options = {key: value for key, value in config.items() if key not in ("cohort", "out")}
    options["held_out"] = listed(options["held_out"])
    for key, section in (("missingness", MissingnessSettings), ("checks", Checks)):
        options[key] = section(**typed_arguments(section, options[key], f"{key}."))
    settings = Settings(**typed_arguments(Settings, options))
    dataset = create(config, "cohort")
    folder = OutputFolder.open(str(config["out"]), "stratify")
    result = stratify(dataset, settings)
    write_stratification(result, folder)

    print_table(cluster_table(result), dataset.name)
    print(*findings(result), *warnings(result), sep="\n")
    print(f"\nReport: {folder.report / 'index.html'}\nClusters: {folder.private / 'clusters.csv'}")
    return 0
