"""Fair tuning: one run that picks among candidate models in each fold, on validation patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np

from cohortkg.errors import InputError
from cohortkg.models.catalogue import as_model
from cohortkg.models.interface import (
    Fitted,
    GraphModel,
    GraphSource,
    Model,
    Permutable,
    Positions,
    TableModel,
    Training,
)
from cohortkg.models.table import Table
from cohortkg.tasks import Predictions

__all__ = ["TunedGraphModel", "TunedTableModel", "tuned", "tuning_group"]


def tuning_group(model: Model) -> tuple[object, ...]:
    """Equal for the models that can be candidates of one run: one kind, on one checked graph."""
    return (
        type(model),
        model.name,
        *((model.layers, model.direction) if isinstance(model, GraphModel) else ()),
    )


def tuned(candidates: Sequence[object]) -> Model:
    """A model that trains every candidate in each fold, and keeps the one with the least validation loss.

    Where validation events are few, the loss is that of an inner cross-validation. No test patient has a say.

    Args:
        candidates: Settings of one model or scikit-learn estimator, with the same `layers` and `direction`.
    """
    models: list[Any] = [as_model(candidate) for candidate in candidates]
    if len(set(map(tuning_group, models))) != 1:
        raise InputError("Give candidates of one model, with the same `layers` and `direction`.")
    first = models[0]
    if len(models) == 1:
        return first
    if isinstance(first, GraphModel):
        return TunedGraphModel(candidates=tuple(models), layers=first.layers, direction=first.direction)
    return TunedTableModel(candidates=tuple(models))


def _of_first_candidate(name: str) -> Any:
    return property(lambda self: attrgetter(name)(self.candidates[0]))


@dataclass(frozen=True, kw_only=True)
class TunedTableModel(TableModel):
    """See `tuned`."""

    candidates: tuple[TableModel, ...]
    name = _of_first_candidate("name")

    def fit(self, table: Table, training: Training[Table]) -> Fitted[Table]:
        return _best(self.candidates, [(table, training)] * len(self.candidates))[1]


@dataclass(frozen=True, eq=False)
class _Forms:
    """The same patients, as each candidate prepared them."""

    forms: tuple[Any, ...]

    def __getitem__(self, positions: Positions) -> Self:
        return replace(self, forms=tuple(form[positions] for form in self.forms))

    def __len__(self) -> int:
        return len(self.forms[0])


class _PermutableForms(_Forms):
    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.forms[0].feature_names

    def permuted(self, features: Positions, order: Positions) -> Self:
        return replace(self, forms=tuple(form.permuted(features, order) for form in self.forms))


@dataclass(frozen=True, eq=False)
class _OnForm:
    """Applies a function to one candidate's form of the patients."""

    position: int
    function: Callable[[Any], Predictions]

    def __call__(self, data: _Forms) -> Predictions:
        return self.function(data.forms[self.position])


@dataclass(frozen=True, kw_only=True)
class TunedGraphModel(GraphModel):
    """See `tuned`."""

    candidates: tuple[GraphModel, ...]
    name = _of_first_candidate("name")
    takes_vectors = _of_first_candidate("takes_vectors")
    is_control = _of_first_candidate("is_control")
    fixed_schema = _of_first_candidate("fixed_schema")

    @property
    def transductive(self) -> bool:
        return any(candidate.transductive for candidate in self.candidates)

    @property
    def cautions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(clause for own in self.candidates for clause in own.cautions))

    def prepare(self, source: GraphSource, seed: int) -> _Forms:
        forms = tuple(candidate.prepare(source, seed) for candidate in self.candidates)
        return (_PermutableForms if all(isinstance(form, Permutable) for form in forms) else _Forms)(forms)

    def fit(self, prepared: _Forms, training: Training[_Forms]) -> Fitted[_Forms]:
        inputs = [
            (form, training.encoded(_OnForm(at, lambda own: own))) for at, form in enumerate(prepared.forms)
        ]
        position, fitted = _best(self.candidates, inputs)
        return replace(fitted, predict=_OnForm(position, fitted.predict))


def _best(
    candidates: Sequence[Model], inputs: Sequence[tuple[Any, Training[Any]]]
) -> tuple[int, Fitted[Any]]:
    fits, losses = [], []
    for candidate, (data, training) in zip(candidates, inputs, strict=True):
        own = [candidate.fit(data, fold) for fold in training.folds]
        # A model that was refitted on its validation patients also gives predictions that were not.
        held_out = [
            fitted.predict(fold.validation) if fitted.held_out is None else fitted.held_out
            for fitted, fold in zip(own, training.folds, strict=True)
        ]
        fits.append(own[0])
        losses.append(training.pooled_loss(held_out))
    best = int(np.argmin(np.nan_to_num(losses, nan=np.inf)))
    return best, replace(fits[best], chosen=_distinguishing(candidates)[best] | fits[best].chosen)


def _distinguishing(candidates: Sequence[Model]) -> list[dict[str, Any]]:
    """Each candidate's number and, if they are plain values, the settings in which it differs."""
    settings = []
    for candidate in candidates:
        own = {field.name: getattr(candidate, field.name) for field in fields(candidate)}
        own |= own["estimator"].get_params() if "estimator" in own else {}
        settings.append({k: v for k, v in own.items() if v is None or isinstance(v, int | float | str)})
    differing = [key for key, first in settings[0].items() if any(s.get(key) != first for s in settings)]
    return [
        {key: own[key] for key in differing if own.get(key) is not None} or {"candidate": number}
        for number, own in enumerate(settings, start=1)
    ]
