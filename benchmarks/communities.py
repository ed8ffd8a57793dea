"""The community analysis against NetworkX doing the same, and the memory that merging takes.

Both sides start from a table of edges and find components, diameter, communities from several seeds with
their agreement, and, for the network and each community, conductance, both algebraic connectivities and the
Fiedler vector. NetworkX runs Louvain, as it has no Leiden of its own, and its fastest solver here, LOBPCG.
NetworkX is given no shuffles, so ours are timed apart.

    python benchmarks/communities.py [SECONDS]    # the time that NetworkX may take at each size
"""

import inspect
import random
import signal
import sys
import time
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from measure import measure

SIZES = (1_000, 10_000, 100_000)
# NetworkX gets this long at each size, and is spared a size that it would miss even at linear cost.
NETWORKX_LIMIT_SECONDS = 300
SEEDS = 10
EDGES_PER_PATIENT = 10
GROUPS = 20


def edges(patients):
    """Twenty groups of patients. Seven in ten diseases come from the group's own; frequencies follow Zipf."""
    rng = np.random.default_rng(0)
    own = min(250, patients // 25)
    weights = 1 / np.arange(1, own + 1)
    shape = (patients, 4 * EDGES_PER_PATIENT)
    home = rng.integers(GROUPS, size=(patients, 1))
    group = np.where(rng.random(shape) < 0.7, home, rng.integers(GROUPS, size=shape))
    disease = group * own + rng.choice(own, shape, p=weights / weights.sum())
    drawn = pd.DataFrame({"patient": np.repeat(np.arange(patients), shape[1]), "disease": disease.ravel()})
    kept = drawn.drop_duplicates().groupby("patient").head(EDGES_PER_PATIENT)
    return pd.DataFrame(
        {"patient": "P" + kept["patient"].astype(str), "disease": "D" + kept["disease"].astype(str)}
    )


def ours(patients):
    import igraph  # noqa: F401

    from cohortkg.communities import Network, analyse
    from cohortkg.communities.shuffles import shuffle_test

    table = edges(patients)
    start = time.process_time()
    found = analyse(Network.create(table), seeds=SEEDS, shuffles=0)
    seconds = time.process_time() - start
    shuffles = inspect.signature(analyse).parameters["shuffles"].default
    test = shuffle_test(found.network, found.partition, shuffles=shuffles)
    on_shuffles = time.process_time() - start - seconds
    spectra = [s for part in (found, *found.communities) for s in (part.plain, part.normalised)]
    assert all(spectrum.state != "unconverged" for spectrum in spectra)
    measures = (str(found.diameter), found.algebraic_connectivity, found.partition.modularity)
    return seconds, len(table), *measures, on_shuffles, test.modularity


def networkx(patients, limit):
    import networkx as nx
    from sklearn.metrics import adjusted_rand_score

    def spectra(graph):
        if len(graph) > 2 and nx.is_connected(graph):
            nx.algebraic_connectivity(graph, normalized=True, method="lobpcg", seed=0)
            # The eigenvalue follows from the vector, which spares NetworkX a second solve.
            vector = nx.fiedler_vector(graph, method="lobpcg", seed=0)
            return vector @ nx.laplacian_matrix(graph) @ vector
        return 0.0

    def give_up(*_):
        raise TimeoutError

    warnings.simplefilter("ignore")
    table = edges(patients)
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, limit)
    start = time.process_time()
    try:
        graph = nx.from_pandas_edgelist(table, "patient", "disease")
        nx.number_connected_components(graph)
        before = time.process_time()
        diameter = nx.diameter(graph, usebounds=True)
        on_diameter = time.process_time() - before
        connectivity = spectra(graph)
        runs = [nx.community.louvain_communities(graph, seed=seed) for seed in range(SEEDS)]
        modularities = [nx.community.modularity(graph, run) for run in runs]
        ids = table["patient"].unique()
        numbers = [{node: i for i, nodes in enumerate(run) for node in nodes} for run in runs]
        for a, b in combinations([[number[patient] for patient in ids] for number in numbers], 2):
            adjusted_rand_score(a, b)
        for nodes in runs[np.argmax(modularities)]:
            nx.conductance(graph, nodes)
            spectra(graph.subgraph(nodes).copy())
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start, on_diameter, str(diameter), connectivity, max(modularities)


def merging(count):
    """Invented names of one to three words; one in ten is another's misspelling."""
    from cohortkg.communities.notes import merge_variants

    draw = random.Random(0)
    stems = [a + b for a in "bcdfghlmnprstv" for b in "aeiouy"]
    endings = ["itis", "osis", "emia", "algia", "opathy"]
    words = ["".join(draw.choices(stems, k=3)) + draw.choice(endings) for _ in range(count // 3)]
    variants = set()
    while len(variants) < count:
        name = " ".join(draw.choices(words, k=draw.randint(1, 3)))
        variants.add(name)
        if draw.random() < 0.1 and len(variants) < count:
            variants.add(name[:4] + name[5:])
    mentions = pd.DataFrame({"patient": "P", "variant": sorted(variants), "score": 1.0})
    start = time.process_time()
    diseases = merge_variants(mentions)["disease"].nunique()
    return time.process_time() - start, diseases


def main(limit=NETWORKX_LIMIT_SECONDS):
    print(
        "| patients | edges | diameter | cohortkg, CPU s | peak GB | NetworkX, CPU s | "
        "of which on the diameter | ratio | modularity of each |\n" + "|---" * 9 + "|"
    )
    pace, shuffle_rows = 0.0, []
    for patients in SIZES:
        mine = measure(ours, patients)
        seconds, count, diameter, connectivity, modularity, on_shuffles, shuffled = mine.result
        shuffle_rows.append(
            f"| {count:,} | {seconds:.1f} | {seconds + on_shuffles:.1f} | {1 + on_shuffles / seconds:.2f} | "
            f"{modularity:.3f}, {shuffled:.3f} |"
        )
        is_tried = pace * patients < limit
        theirs = measure(networkx, patients, limit).result if is_tried else None
        pace = theirs[0] / patients if theirs else np.inf
        peer = f"{'did not finish' if is_tried else 'not run'} | | | {modularity:.3f}"
        if theirs:
            assert theirs[2] == diameter and np.isclose(theirs[3], connectivity, rtol=1e-4), (mine, theirs)
            peer = f"{theirs[0]:.1f} | {theirs[1]:.1f} | {theirs[0] / seconds:.1f}"
            peer += f" | {modularity:.3f}, {theirs[4]:.3f}"
        size = f"{patients:,} | {count:,} | {diameter}"
        print(f"| {size} | {seconds:.1f} | {mine.peak_gb:.2f} | {peer} |", flush=True)

    print("\n| edges | without shuffles, CPU s | with them, CPU s | ratio | modularity, real and shuffled |")
    print("|---" * 5 + "|", *shuffle_rows, sep="\n")

    print("\n| distinct mentions | diseases | merging, CPU s | peak GB | all pairs at a byte each, GB |")
    print("|---|---|---|---|---|")
    for count in (5_000, 50_000):
        merged = measure(merging, count)
        seconds, diseases = merged.result
        print(f"| {count:,} | {diseases:,} | {seconds:.1f} | {merged.peak_gb:.2f} | {count**2 / 2e9:.2f} |")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
