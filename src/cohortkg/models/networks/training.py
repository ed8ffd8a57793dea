"""Gradient steps, weight averaging and early stopping, for every network that learns through a `Task`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from cohortkg.models.interface import Fitted, Training
from cohortkg.models.networks.records import GraphRecords
from cohortkg.models.networks.torch_tools import one_thread
from cohortkg.models.transductive import refuse_other_graph
from cohortkg.tasks import Labels, Predictions, Task

__all__ = ["Learner", "NetworkPredictor", "backpropagate", "fit_networks"]

# A signal that lies deep in the graph shows late. So while the validation loss is above this share of that
# of a model without features, patience is multiplied.
_PLATEAU, _PLATEAU_PATIENCE = 0.98, 5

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
    """

    network: nn.Module
    collate: Collate
    scores: Iterator[tuple[Tensor, Labels]]
    steps_per_epoch: int
    optimisers: Sequence[Optimiser]

    def step(self, task: Task) -> None:
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        backpropagate(*next(self.scores), task)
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
    averages = [
        AveragedModel(learner.network, multi_avg_fn=get_ema_multi_avg_fn(averaging), use_buffers=True).eval()
        for learner in learners
    ]
    validation = [
        [learner.collate(part.graph, device) for part in fold.validation.batches(batch)]
        for learner, fold in zip(learners, training.folds, strict=False)
    ]
    baseline = [task.baseline(fold.train_labels, len(fold.validation)) for fold in training.folds]
    plateau, least, best_step = _PLATEAU * training.pooled_loss(baseline), np.inf, 0
    for step in range(1, steps + 1):
        for learner, average in zip(learners, averages, strict=True):
            learner.step(task)
            average.update_parameters(learner.network)
        if step % interval and step < steps:
            continue
        predictions = [task.link(_scores(*pair)) for pair in zip(averages, validation, strict=True)]
        loss = training.pooled_loss(predictions)
        if loss < least or not best_step:
            least, best_step, held_out = loss, step, predictions[0]
            best = [{k: v.clone() for k, v in average.module.state_dict().items()} for average in averages]
        if step - best_step >= max(patience, 2 * interval) * (_PLATEAU_PATIENCE if least > plateau else 1):
            break

    for average, weights in zip(averages, best, strict=True):
        average.module.load_state_dict(weights)
    members = [(own.collate, average.module.cpu()) for own, average in zip(learners, averages, strict=True)]
    return Fitted(
        NetworkPredictor(task, members, batch, training.train.source_key if transductive else None),
        epochs=-(-step // learners[0].steps_per_epoch),
        chosen={"step": best_step},
        held_out=held_out,
    )


def backpropagate(scores: Tensor, labels: Labels, task: Task) -> None:
    """Add the gradient of the task's mean loss to every weight that `scores` depends on."""
    gradient = task.objective(labels, scores.detach().cpu().numpy())[1] / len(labels)
    scores.backward(torch.from_numpy(gradient).to(scores))


@torch.no_grad()
def _scores(network: nn.Module, batches: Sequence[Any]) -> np.ndarray:
    return torch.cat([network(batch) for batch in batches]).cpu().numpy()
