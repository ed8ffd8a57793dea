"""An epoch on the plan against three peers that compute the same network.

python benchmarks/training.py [syn_data.csv]

Without the study's table, 10,000 generated patients stand in for it.
"""

import sys
import tempfile
import time
from itertools import pairwise
from statistics import median

import numpy as np
import torch
from torch.nn import functional
from torch_geometric.nn import RGCNConv

from cohortkg import Folds, Run, generate_stays, load_template
from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.graph import PatientGraph
from cohortkg.graph.messages import message_graph
from cohortkg.models import Training
from cohortkg.models.networks.fitting import new_learner
from cohortkg.models.networks.plan import CompactGraph
from cohortkg.models.networks.plan.merging import entries_of
from cohortkg.models.networks.pooling import with_mean_weights
from cohortkg.models.networks.training import backpropagate
from cohortkg.models.rgcn import RGCN
from cohortkg.storage import OutputFolder
from cohortkg.sweep.graphs import VerifiedGraph
from cohortkg.tasks import Splits, task_of

PATIENTS = 10_000
CPU = torch.device("cpu")


def cpu_seconds(work, repeats):
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return median(times[1:])


class Peer:
    """The network with no node merged. Trimmed, a layer has only the nodes that reach a patient."""

    def __init__(self, network, graph, input_ids, basis, patients, *, trimmed, pyg):
        self.network, self.basis, self.pyg, self.layers = network, basis, pyg, []
        everything = np.arange(graph.node_count)
        nodes = graph.patients[patients] if trimmed else everything
        self.patients = torch.tensor(np.arange(len(patients)) if trimmed else graph.patients[patients]).long()
        for _ in network.relations:
            edges, starts = entries_of(graph.starts, nodes)
            before = np.unique(graph.senders[edges]) if trimmed else everything
            order = np.argsort(graph.relations[edges], kind="stable")
            receivers = np.arange(len(nodes)).repeat(np.diff(starts))
            ends = np.stack([np.searchsorted(before, graph.senders[edges]), receivers])[:, order]
            relations = graph.relations[edges][order]
            blocks = np.searchsorted(relations, np.arange(len(graph.relation_names) + 1)).tolist()
            tensors = (torch.tensor(array).long() for array in (ends, relations, input_ids[nodes]))
            self.layers.insert(0, (*tensors, blocks))
            nodes = before
        self.first = torch.tensor(input_ids[nodes])
        width = network.embedding.shape[1]
        self.conv = RGCNConv(
            width, width, len(graph.relation_names), aggr="add", root_weight=False, bias=False
        )

    def vectors(self):
        network, inputs = self.network, self.basis @ self.network.embedding
        states = inputs.index_select(0, self.first)
        for depth, (ends, relations, own, blocks) in enumerate(self.layers):
            if self.pyg:
                self.conv.weight = network.relations[depth]
                states = self.conv((states, states.new_empty(len(own), 0)), ends, relations)
            else:
                sent = states.index_select(0, ends[0]).split([end - start for start, end in pairwise(blocks)])
                weights = network.relations[depth].unbind()
                messages = torch.cat([part @ weight for part, weight in zip(sent, weights, strict=True)])
                states = messages.new_zeros(len(own), messages.shape[1]).index_add_(0, ends[1], messages)
            if depth < len(network.slopes):
                states = functional.prelu(states, network.slopes[depth])
            states = states + inputs.index_select(0, own)
        return states.index_select(0, self.patients)


def main():
    torch.set_num_threads(1)
    dataset = load_neurovasc(sys.argv[1]) if sys.argv[1:] else generate_stays(PATIENTS)
    task, labels = task_of(dataset.outcome, None, None), dataset.outcome.labels
    split = Splits.create(Folds(), dataset, task)[0]
    # `RGCNConv` cannot bind, so the network that all compute has an encoder per feature.
    model = RGCN(encoder="per_feature", device="cpu")
    with tempfile.TemporaryDirectory() as out:
        recipe = Run(model=model, schema=load_template("sphn")).recipe
        source = VerifiedGraph(recipe, dataset.cohort, dataset.outcome, "graph", OutputFolder.open(out))
    training = Training.create(model.prepare(source, 0), labels, split, task, 0)

    def planned(model):
        """A gradient step on all training patients, then the validation patients' scores."""
        learner = new_learner(model, training)
        validation = learner.collate(training.validation.graph, CPU)

        def epoch():
            learner.step(task)
            with torch.no_grad():
                learner.network(validation)

        return learner, validation, cpu_seconds(epoch, 30)

    learner, validation, seconds = planned(model)
    network, compiler = learner.network, learner.collate
    graph = CompactGraph.sort(message_graph(PatientGraph.from_graph(source.triples())))
    graph = compiler.extended(with_mean_weights(graph))
    ids, rows = compiler.encoding.input_ids(graph)
    basis = torch.tensor(compiler.encoding.bases(ids).states.toarray()).float()
    print(
        f"{len(graph.senders):,} edges.\n\n| One epoch | CPU ms | Times the plan's | Largest difference "
        "|\n|---|---|---|---|"
    )
    print(f"| the plan | {seconds * 1000:.0f} | 1 | |")
    peers = {
        "plain torch, trimmed, edges sorted by relation": {"trimmed": True, "pyg": False},
        "`RGCNConv`, trimmed": {"trimmed": True, "pyg": True},
        "`RGCNConv`, whole graph": {"trimmed": False, "pyg": True},
    }
    for name, options in peers.items():
        train, test = (
            Peer(network, graph, rows, basis, patients, **options)
            for patients in (split.train, split.validation)
        )
        found = []

        def epoch(train=train, test=test, found=found):
            network.zero_grad()
            vectors = train.vectors()
            backpropagate(
                network.head(functional.dropout(vectors - vectors.mean(dim=0), 0.3)),
                training.train_labels,
                task,
            )
            for optimiser in learner.optimisers:
                optimiser.step()
            with torch.no_grad():
                found.append(network.head(test.vectors() - network.centre))

        own = cpu_seconds(epoch, 3 if options["trimmed"] else 1)
        difference = (found[-1] - network(validation)).abs().max().item()
        print(f"| {name} | {own * 1000:,.0f} | {own / seconds:,.0f} | {difference:.0e} |", flush=True)
    bound = planned(RGCN(device="cpu"))[2]
    print(f"| the plan with binding, which is the default | {bound * 1000:.0f} | {bound / seconds:.1f} | |")


if __name__ == "__main__":
    main()
