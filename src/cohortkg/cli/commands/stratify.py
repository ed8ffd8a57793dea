"""Find subgroups of patients without imputing what is missing, and test whether they hold.

    cohortkg stratify                    # a synthetic clinic with six planted groups
    cohortkg stratify cohort=table cohort.path=F cohort.id=COL label=COL k=6 out=DIR
    cohortkg stratify cohort=table cohort.path=F 'held_out=[CRP,ESR]' '+cutoffs.TSH=[0.4,4]'
    cohortkg stratify cohort=table cohort.path=F cohort.outcome=EVENT cohort.follow_up=TIME

DIR/report/ holds aggregates only. DIR/private/ holds each patient's cluster, the map and the graph.
`cohortkg predict fitted=DIR cohort.path=F` assigns other patients to the clusters.
"""

from cohortkg.cli.config import Invocation, chosen_source, create
from cohortkg.cli.terminal import print_table

__all__ = ["run"]


def run(invocation: Invocation) -> int:
    from cohortkg.api.stratify import find_subgroups
    from cohortkg.report.stratify import open_folder
    from cohortkg.report.stratify.text import cluster_table, findings, technical_findings, warnings

    config = invocation.config()
    dataset = create(config, "cohort")
    # Opened first, so that a folder that cannot be used is refused before the long part.
    folder = open_folder(str(config["out"]))
    settings = {key: value for key, value in config.items() if key not in ("cohort", "out")}
    result = find_subgroups(dataset, source=chosen_source(config), **settings)
    result.save(folder.root)

    # The terminal is the user's own, so it gives the sizes that the report hides.
    sizes = result.clusters.groupby("cluster").size().map("{:,}".format).tolist()
    print_table(cluster_table(result).assign(Patients=sizes), dataset.name)
    print(*findings(result, exact=True), *warnings(result), *technical_findings(result), sep="\n")
    print(f"\nReport: {folder.report / 'index.html'}\nClusters: {folder.private / 'clusters.csv'}")
    return 0
