"""The plan against PyG's RGCNConv, the default sweep in plain epochs, and the sparse product's bandwidth.

python benchmarks/training.py [syn_data.csv]

Without the study's table, 10,000 generated patients stand in for it.
"""

import contextlib
import io
import sys
import tempfile
import time
from statistics import median

import numpy as np
from measure import measure

PATIENTS = 10_000


def cpu_seconds(work, repeats: int) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return median(times[1:])


def first_fold(source: str | None, schema: str):
    from cohortkg import Folds, Run, generate_stays, load_template
    from cohortkg.cohort.neurovasc import load_neurovasc
    from cohortkg.models.rgcn import RGCN
    from cohortkg.storage import OutputFolder
    from cohortkg.sweep.graphs import VerifiedGraph

    dataset, model = load_neurovasc(source) if source else generate_stays(PATIENTS), RGCN(device="cpu")
    recipe = Run(model=model, schema=load_template(schema)).recipe
    with tempfile.TemporaryDirectory() as out:
        graph = VerifiedGraph(recipe, dataset.cohort, dataset.outcome, "graph", OutputFolder.open(out))
    training = Folds().split(dataset.outcome)[0].training(dataset.outcome, 0)
    fold = model.start(model.prepare(graph, 0), training)
    # Weights that have moved, so that agreement means something.
    for _ in range(10):
        fold.trainer.step(*fold.lessons[0])
    return graph, training, fold


def planned_epoch(source: str | None, schema: str) -> float:
    """A gradient step on all training patients, then the validation patients' scores."""
    import torch

    _, training, fold = first_fold(source, schema)
    (lesson,), (validation,) = fold.lessons, fold.batches(training.validation)

    def epoch():
        fold.trainer.step(*lesson)
        with torch.no_grad():
            fold.trainer.average(validation)

    return cpu_seconds(epoch, 100)


def plain_epoch(source: str | None, schema: str) -> tuple[float, float, int]:
    """The same network on the whole graph. Also gives its largest difference from the plan, and the edges."""
    import torch
    from torch.nn import functional
    from torch_geometric.nn import RGCNConv

    from cohortkg import load_template
    from cohortkg.graph import read_back
    from cohortkg.graph.messages import INPUT_COLUMNS, message_graph

    graph, training, fold = first_fold(source, schema)
    network, compacted, triples, template = (
        fold.trainer.network,
        graph.messages(),
        graph.triples(),
        load_template(schema),
    )
    whole = message_graph(
        triples, read_back(triples, template, graph.cohort), template, graph.cohort.patients
    )
    known = compacted.inputs.assign(row=fold.encoding.classes)
    classes = torch.tensor(
        whole.inputs.merge(known, on=INPUT_COLUMNS, how="left")["row"].to_numpy()[whole.node_inputs]
    )
    edges = torch.tensor(np.stack([whole.senders, whole.receivers])).long()
    relations = torch.tensor([compacted.relation_names.index(name) for name in whole.relation_names])[
        whole.relations
    ]
    layers = [
        RGCNConv(*w.shape[1:], len(w), aggr="add", root_weight=False, bias=False) for w in network.relations
    ]
    for layer, weight in zip(layers, network.relations, strict=True):
        layer.weight = weight

    def vectors(patients):
        states = inputs = network.inputs().index_select(0, classes)
        for depth, layer in enumerate(layers):
            states = layer(states, edges, relations)
            states = inputs + (
                functional.prelu(states, network.slopes[depth]) if layer is not layers[-1] else states
            )
        return states[whole.patients[patients]]

    optimiser, labels, scores = (
        torch.optim.Adam(network.parameters()),
        torch.tensor(training.train_labels),
        [],
    )

    def epoch():
        optimiser.zero_grad()
        trained = vectors(training.train)
        functional.cross_entropy(
            network.head(functional.dropout(trained - trained.mean(dim=0), 0.3)), labels
        ).backward()
        optimiser.step()
        with torch.no_grad():
            scores.append(network.head(vectors(training.validation)))

    seconds = cpu_seconds(epoch, 2)
    return (
        seconds,
        float((scores[-1] - network(fold.batches(training.validation)[0]).detach()).abs().max()),
        len(relations),
    )


def default_sweep(source: str | None) -> None:
    from cohortkg.cli.main import main

    cohort = ["cohort=neurovasc", f"cohort.path={source}"] if source else [f"cohort.patients={PATIENTS}"]
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        assert main(["benchmark", *cohort, f"out={out}"]) == 0


def bandwidths(source: str | None) -> dict[str, float]:
    """Bytes a second. A product counts each row that it gathers, each index, and each row that it writes."""
    import torch

    _, _, fold = first_fold(source, "sphn")
    layer = fold.lessons[0][0].layers[-1]
    messages, gradients = torch.rand(layer.messages, 32), torch.rand(layer.rows, 32)
    moved = layer.sums.entries * (32 * 4 + 4)
    large, target = np.ones(2**26), np.ones(2**26)
    return {
        "copying 512 MB": 2 * large.nbytes / cpu_seconds(lambda: np.copyto(target, large), 5),
        "the largest product, forward": (moved + gradients.nbytes)
        / cpu_seconds(lambda: layer.sums.rows.times(messages), 200),
        "the same, backward": (moved + messages.nbytes)
        / cpu_seconds(lambda: layer.sums.columns.times(gradients), 200),
    }


def main() -> None:
    source = sys.argv[1] if len(sys.argv) > 1 else None
    print(
        "| Schema | Edges | `RGCNConv` s | GB | Plan ms | GB | Ratio | Largest difference |\n"
        + "|---" * 8
        + "|"
    )
    plain_seconds = {}
    for schema in ("sphn", "caresm"):
        plain, planned = measure(plain_epoch, source, schema), measure(planned_epoch, source, schema)
        plain_seconds[schema], difference, edges = plain.result
        print(
            f"| `{schema}` | {edges:,} | {plain_seconds[schema]:.1f} | {plain.peak_gb:.1f} | "
            f"{planned.result * 1000:.1f} | {planned.peak_gb:.1f} | "
            f"{plain_seconds[schema] / planned.result:,.0f} | {difference:.0e} |"
        )
    sweep = measure(default_sweep, source)
    print(
        f"\nThe default sweep, file to report: {sweep.cpu_seconds:.0f} CPU s, or "
        f"{sweep.cpu_seconds / plain_seconds['sphn']:.1f} plain SPHN epochs; {sweep.wall_seconds:.0f} s "
        f"on the clock; {sweep.peak_gb:.1f} GB.\n\n| One core | GB/s | Share of copying |\n|---|---|---|"
    )
    speeds = measure(bandwidths, source).result
    for name, speed in speeds.items():
        print(f"| {name} | {speed / 1e9:.0f} | {speed / speeds['copying 512 MB']:.2f} |")


if __name__ == "__main__":
    main()
