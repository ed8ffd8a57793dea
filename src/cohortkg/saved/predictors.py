"""The stored form of each kind of predictor. The keys written here are the format, and never change.

A `kind` is looked up among those of this module, so a file cannot name a class to import. Each learning
library is imported only by the kinds that need it.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from cohortkg.errors import InputError
from cohortkg.models import Flattening
from cohortkg.models.design import Design
from cohortkg.models.estimators import EstimatorMean
from cohortkg.models.flattening import TableColumn
from cohortkg.models.linear import Coefficients, LinearPredictor
from cohortkg.models.read_back import ReadBackPredictor
from cohortkg.models.tfidf import TfIdfEncoding, TfIdfPredictor
from cohortkg.saved.estimators import estimator_from, estimator_state
from cohortkg.saved.folder import Attachment, State
from cohortkg.tasks import Predictions, Task

__all__ = [
    "Predictor",
    "flattening_from",
    "flattening_state",
    "predictor_from",
    "predictor_state",
    "task_from",
    "task_state",
]

Predictor = Callable[[Any], Predictions]


def task_state(task: Task) -> State:
    return {"kind": task.name, **asdict(task)}


def task_from(state: State) -> Task:
    kinds = {kind.name: kind for kind in Task.__subclasses__()}
    settings: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in state.items()
    }
    if (name := settings.pop("kind")) not in kinds:
        raise _unknown(name)
    return kinds[name](**settings)


def flattening_state(flattening: Flattening) -> State:
    return {
        "time": flattening.time,
        "repeated": sorted(flattening.repeated),
        "ordered": flattening.ordered,
        "ancestors": [[*concept, ancestors] for concept, ancestors in flattening.ancestors.items()],
        "vectors": [
            {"group": group, "concepts": list(own), "vectors": np.array(list(own.values()))}
            for group, own in flattening.vectors.items()
        ],
        "together": flattening.together,
        "columns": [[column.name, column.feature, column.is_number] for column in flattening.columns],
    }


def flattening_from(state: State) -> Flattening:
    return Flattening(
        time=state["time"],
        repeated=frozenset(state["repeated"]),
        ordered=tuple(state["ordered"]),
        ancestors={(feature, level): ancestors for feature, level, ancestors in state["ancestors"]},
        vectors={
            own["group"]: dict(zip(map(tuple, own["concepts"]), own["vectors"], strict=True))
            for own in state["vectors"]
        },
        together=tuple((tuple(first), tuple(second)) for first, second in state["together"]),
        columns=tuple(TableColumn(*column) for column in state["columns"]),
    )


def predictor_state(predictor: Any) -> State:
    if isinstance(predictor, LinearPredictor):
        return {
            "kind": "linear",
            "design": predictor.design.state(),
            "weights": predictor.coefficients.weights,
            "intercept": predictor.coefficients.intercept,
        }
    if isinstance(predictor, TfIdfPredictor):
        encoding = predictor.encoding
        return {
            "kind": "tfidf",
            "columns": encoding.columns,
            "counted": encoding.counted,
            "others": encoding.others,
            "rarity": encoding.rarity,
            "design": encoding.design and encoding.design.state(),
            "number_weight": encoding.number_weight,
            "weights": predictor.coefficients.weights,
            "intercept": predictor.coefficients.intercept,
        }
    if isinstance(predictor, EstimatorMean):
        return {
            "kind": "estimators",
            "design": predictor.design.state(),
            "encoding": predictor.encoding,
            "estimators": [estimator_state(estimator) for estimator in predictor.estimators],
        }
    if isinstance(predictor, ReadBackPredictor):
        return {
            "kind": "read_back",
            "flattening": flattening_state(predictor.flattening),
            "forest": predictor_state(predictor.forest),
        }
    if hasattr(predictor, "boosters"):
        boosters = [Attachment(".json", bytes(booster.save_raw("json"))) for booster in predictor.boosters]
        return {"kind": "boosted_trees", "columns": predictor.columns, "boosters": boosters}
    from cohortkg.saved.networks import networks_state

    return {"kind": "networks", **networks_state(predictor)}


def predictor_from(state: State, task: Task, model: str) -> Predictor:
    """`model` is the name of the model that fitted it."""
    match state["kind"]:
        case "linear":
            coefficients = Coefficients(task, state["weights"], state["intercept"])
            return LinearPredictor(Design.from_state(state["design"]), coefficients)
        case "tfidf":
            encoding = TfIdfEncoding(
                tuple(state["columns"]),
                state["counted"],
                state["others"],
                state["rarity"],
                Design.from_state(state["design"]) if state["design"] else None,
                state["number_weight"],
            )
            return TfIdfPredictor(encoding, Coefficients(task, state["weights"], state["intercept"]))
        case "estimators" if state["encoding"] in ("ordinal", "smooth", "standard"):
            estimators = [estimator_from(own) for own in state["estimators"]]
            return EstimatorMean(task, Design.from_state(state["design"]), state["encoding"], estimators)
        case "read_back":
            forest = predictor_from(state["forest"], task, model)
            return ReadBackPredictor(flattening_from(state["flattening"]), forest)
        case "boosted_trees":
            from cohortkg.models.boosting import BoostedTrees, read_booster

            boosters = [read_booster(file.content) for file in state["boosters"]]
            return BoostedTrees(task, tuple(state["columns"]), boosters)
        case "networks":
            from cohortkg.saved.networks import networks_from

            return networks_from(state, task, model)
    raise _unknown(state["kind"])


def _unknown(kind: object) -> InputError:
    return InputError(f"The saved model has a part of the kind {kind!r}, unknown here. Upgrade cohortkg.")
