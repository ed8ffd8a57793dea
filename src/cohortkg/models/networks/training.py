"""Gradient steps, weight averaging and early stopping, for every network that learns through a `Task`."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cohortkg.models.interface import Fitted, Positions, Training
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.permutation import permuted_scores
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import one_thread
from cohortkg.models.transductive import refuse_other_graph
from cohortkg.tasks import Labels, Predictions, Task

__all__ = ["Learner", "NetworkPredictor", "backpropagate", "fit_networks"]

# A signal that is faint or lies deep in the graph shows late. So while the validation loss is above these
# shares of that of a model without features, patience is multiplied.
_PLATEAU_PATIENCE = {0.98: 10, 0.9: 2}

# Turns patients' records into what a network's `forward` takes, on a device.
Collate = Callable[[Any, torch.device], Any]


class Optimiser(Protocol):
    def zero_grad(self) -> None: ...

    def step(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Learner:
    """An untrained network for one inner fold.

    Attributes:
        collate: Holds the vocabulary and scalers, and is kept with the trained network.
        scores: Without end, the raw scores of a batch of training patients, and their labels.
        steps_per_epoch: How many batches there are.
        class_weights: The factor of each class's patients in the loss; by default one.
    """

    network: nn.Module
    collate: Collate
    scores: Iterator[tuple[Tensor, Labels]]
    steps_per_epoch: int
    optimisers: Sequence[Optimiser]
    class_weights: np.ndarray | None = None

    def step(self, task: Task) -> None:
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        backpropagate(*next(self.scores), task, self.class_weights)
        for optimiser in self.optimisers:
            optimiser.step()


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """The mean raw score of the networks of the inner folds. Their weights are on the processor.

    Attributes:
        batch: The most patients in one pass.
        source_key: For a transductive network, the one graph that it can score.
    """

    task: Task
    members: list[tuple[Collate, nn.Module]]
    batch: int
    source_key: str | None

    def __call__(self, patients: GraphRecords) -> Predictions:
        refuse_other_graph(self.source_key, patients.source_key)
        cpu = torch.device("cpu")
        with one_thread():
            scores = [
                np.mean([_scores(net, [collate(part.graph, cpu)]) for collate, net in self.members], axis=0)
                for part in patients.batches(self.batch)
            ]
        return self.task.link(np.concatenate(scores))

    def permuting(self, patients: GraphRecords, order: Positions) -> Callable[[Positions], Predictions]:
        planned = [(c, n) for c, n in self.members if isinstance(c, Compiler) and isinstance(n, Network)]
        if not planned:
            return lambda features: self(patients.permuted(features, order))
        refuse_other_graph(self.source_key, patients.source_key)
        with one_thread():
            members = [permuted_scores(*member, patients, order) for member in planned]

        def predict(features: Positions) -> Predictions:
            with one_thread():
                return self.task.link(np.mean([scores(features).numpy() for scores in members], axis=0))

        return predict


def fit_networks(
    learners: Sequence[Learner],
    training: Training[GraphRecords],
    *,
    steps: int,
    patience: int,
    interval: int,
    averaging: float,
    batch: int,
    transductive: bool,
) -> Fitted[GraphRecords]:
    """Train a network for each inner fold in step. Their running averages at the least pooled loss predict.

    Args:
        interval: The steps between two looks at the validation loss.
    """
    task, device = training.task, next(learners[0].network.parameters()).device
    averages = [copy.deepcopy(learner.network).eval() for learner in learners]
    # `AveragedModel` would list the weights anew at each step, which takes a tenth of a small step.
    averaged = [tensor for average in averages for tensor in _tensors(average)]
    trained = [tensor for learner in learners for tensor in _tensors(learner.network)]
    validation = [
        [learner.collate(part.graph, device) for part in fold.validation.batches(batch)]
        for learner, fold in zip(learners, training.folds, strict=False)
    ]
    baseline = [task.baseline(fold.train_labels, len(fold.validation)) for fold in training.folds]
    guessing, least, best_step = training.pooled_loss(baseline), np.inf, 0
    for step in range(1, steps + 1):
        for learner in learners:
            learner.step(task)
        get_ema_multi_avg_fn(averaging if step > 1 else 0)(averaged, trained, step)
        if step % interval and step < steps:
            continue
        predictions = [task.link(_scores(*pair)) for pair in zip(averages, validation, strict=True)]
        loss = training.pooled_loss(predictions)
        if loss < least or not best_step:
            least, best_step, held_out = loss, step, predictions[0]
            best = [tensor.clone() for tensor in averaged]
        factor = next((f for share, f in _PLATEAU_PATIENCE.items() if least > share * guessing), 1)
        if step - best_step >= max(patience, 2 * interval) * factor:
            break

    for tensor, value in zip(averaged, best, strict=True):
        tensor.copy_(value)
    members = [(own.collate, average.cpu()) for own, average in zip(learners, averages, strict=True)]
    return Fitted(
        NetworkPredictor(task, members, batch, training.train.source_key if transductive else None),
        epochs=-(-step // learners[0].steps_per_epoch),
        chosen={"step": best_step},
        held_out=held_out,
    )


def backpropagate(
    scores: Tensor, labels: Labels, task: Task, class_weights: np.ndarray | None = None
) -> None:
    """Add the gradient of the task's mean loss to every weight that `scores` depends on."""
    gradient = task.objective(labels, scores.detach().cpu().numpy())[1] / len(labels)
    if class_weights is not None:
        gradient *= class_weights[labels, None]
    # Passing the gradient to `backward` would import SymPy.
    (scores * torch.from_numpy(gradient).to(scores)).sum().backward()


def _tensors(network: nn.Module) -> list[Tensor]:
    """Its weights and running statistics, sharing their memory."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


@torch.no_grad()
def _scores(network: nn.Module, batches: Sequence[Any]) -> np.ndarray:
    return torch.cat([network(batch) for batch in batches]).cpu().numpy()
