"""Time and memory of the default method, alone and as the whole command, as the cohort grows.

The cohort is the synthetic clinic, with five biomarkers in the graph and two held out. The peer is
scikit-learn's k-means, with ten starts, on the same edges as an imputed table.
"""

import tempfile
import time

from measure import measure

SIZES = (10_000, 30_000, 100_000)
HELD_OUT = ("CRP", "TSH")


def method_alone(patients: int) -> dict[str, float]:
    import numpy as np
    from sklearn.cluster import KMeans

    from cohortkg.cohort.clinic import generate_clinic
    from cohortkg.stratify import Settings
    from cohortkg.stratify.methods import cluster, imputed_table
    from cohortkg.stratify.missingness import agreement
    from cohortkg.stratify.preparation import prepare

    dataset, settings = generate_clinic(patients=patients), Settings(held_out=HELD_OUT)
    clock = [time.process_time()]
    prepared = prepare(dataset, settings)
    clock.append(time.process_time())
    labels = cluster(prepared.edges, settings.method, 6, 0).labels
    clock.append(time.process_time())
    KMeans(6, n_init=10, random_state=0).fit(imputed_table(prepared.edges))
    clock.append(time.process_time())
    seconds = dict(zip(("graph", "fit", "peer"), np.diff(clock), strict=True))
    return {**seconds, "edges": prepared.edges.links.nnz, "nmi": agreement(prepared.label.codes, labels)[0]}


def whole_command(patients: int) -> None:
    from cohortkg.cohort.clinic import generate_clinic
    from cohortkg.report.stratify import write_stratification
    from cohortkg.stratify import Settings, stratify

    with tempfile.TemporaryDirectory() as out:
        write_stratification(stratify(generate_clinic(patients=patients), Settings(held_out=HELD_OUT)), out)


def main() -> None:
    print(
        "| Patients | Edges | Graph and checks, s | Fit, s | Both, µs per patient | Fit / k-means | NMI "
        "| Whole run, s | Whole run, GB |\n" + "|---:" * 9 + "|"
    )
    for patients in SIZES:
        alone, whole = measure(method_alone, patients).result, measure(whole_command, patients)
        graph, fit = alone["graph"], alone["fit"]
        print(
            f"| {patients:,} | {alone['edges']:,} | {graph:.1f} | {fit:.2f} "
            f"| {1e6 * (graph + fit) / patients:.0f} | {fit / alone['peer']:.2f} | {alone['nmi']:.2f} "
            f"| {whole.cpu_seconds:.0f} | {whole.peak_gb:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
