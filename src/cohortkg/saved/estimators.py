"""Scikit-learn's estimators, as a saved model holds them.

Scikit-learn does not promise to read the objects of another version, and skops does not trust its trees. So
forests and perceptrons, which the shipped models use, are stored as plain arrays and evaluated here. Any
other estimator is stored by skops.
"""

import io
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import ensemble, neural_network, tree
from sklearn.base import BaseEstimator

from cohortkg.errors import InputError, some_of
from cohortkg.models.design import Matrix
from cohortkg.saved.folder import Attachment, State

__all__ = ["estimator_from", "estimator_state"]

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
)
_PERCEPTRONS = (neural_network.MLPClassifier, neural_network.MLPRegressor)
_ACTIVATIONS = {
    "exp": np.exp,
    "identity": np.asarray,
    "logistic": expit,
    "relu": lambda values: np.maximum(values, 0),
    "softmax": lambda values: softmax(values, axis=1),
    "tanh": np.tanh,
}
# The attributes in which neighbours, support vector machines and kernel methods keep training rows.
_TRAINING_ROWS = ("_fit_X", "support_vectors_", "X_fit_", "X_train_", "X_")
_CELLS_AT_ONCE = 2_000_000


@dataclass(eq=False, repr=False)
class _StoredEstimator(BaseEstimator):
    """Answers `Task.predict_with` from a state."""

    state: State

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def classes_(self) -> NDArray[np.int64]:
        return self.state["classes"]

    def predict(self, rows: Matrix) -> NDArray[np.float64]:
        return self._outputs(rows)[:, 0]

    def predict_proba(self, rows: Matrix) -> NDArray[np.float64]:
        outputs = self._outputs(rows)
        return np.c_[1 - outputs, outputs] if outputs.shape[1] < len(self.classes_) else outputs

    def _outputs(self, rows: Matrix) -> NDArray[np.float64]:
        return (_forest if self.state["kind"] == "forest" else _perceptron)(self.state, rows)


def estimator_state(estimator: Any) -> State:
    if isinstance(estimator, _StoredEstimator):
        return estimator.state
    classes = getattr(estimator, "classes_", None)
    if type(estimator) in _FORESTS:
        return {
            "kind": "forest",
            "classes": classes,
            **_nodes(getattr(estimator, "estimators_", [estimator])),
        }
    if type(estimator) in _PERCEPTRONS:
        activations = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
        parts = zip(estimator.coefs_, estimator.intercepts_, activations, strict=True)
        layers = [{"weights": weights, "bias": bias, "activation": name} for weights, bias, name in parts]
        return {"kind": "perceptron", "classes": classes, "layers": layers}
    return {"kind": "skops", "file": Attachment(".skops", _skops_bytes(estimator))}


def estimator_from(state: State) -> Any:
    if state["kind"] == "skops":
        import skops.io

        # With no `trusted` types, skops raises before it builds anything that it does not trust by itself.
        return skops.io.loads(state["file"].content)
    if state["kind"] == "forest":
        splits = np.flatnonzero(state["left"] >= 0)
        if (np.minimum(state["left"], state["right"])[splits] <= splits).any():
            raise ValueError("a tree has a cycle")
    elif not {layer["activation"] for layer in state["layers"]} <= set(_ACTIVATIONS):
        raise ValueError("an activation is unknown")
    return _StoredEstimator(state)


def _nodes(estimators: list[Any]) -> dict[str, Any]:
    """The nodes of all the trees in one list. A leaf has no `left` child, and only leaves have `values`."""
    trees = [estimator.tree_ for estimator in estimators]
    sizes = [own.node_count for own in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, column, threshold, values = (
        np.concatenate([getattr(own, name) for own in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    offsets, is_leaf = np.repeat(roots, sizes), left < 0
    return {
        "roots": roots,
        "left": np.where(is_leaf, -1, left + offsets),
        "right": np.where(is_leaf, -1, right + offsets),
        "column": column,
        "threshold": threshold,
        "values": values[is_leaf, 0],
    }


def _forest(state: State, rows: Matrix) -> NDArray[np.float64]:
    """The mean over trees. A patient goes left where their column is at most the threshold."""
    left, roots, is_leaf = state["left"], state["roots"], state["left"] < 0
    leaf_number, outputs = np.cumsum(is_leaf) - 1, []
    size = max(1, _CELLS_AT_ONCE // max(rows.shape[1], len(roots) * state["values"].shape[1]))
    for start in range(0, rows.shape[0], size):
        part = rows[start : start + size]
        cells = part.toarray() if isinstance(part, sparse.csr_array) else part
        nodes = np.tile(roots, len(cells))
        moving = np.flatnonzero(~is_leaf[nodes])
        while len(moving):
            at = nodes[moving]
            goes_left = cells[moving // len(roots), state["column"][at]] <= state["threshold"][at]
            nodes[moving] = at = np.where(goes_left, left[at], state["right"][at])
            moving = moving[~is_leaf[at]]
        outputs.append(state["values"][leaf_number[nodes]].reshape(len(cells), len(roots), -1).mean(axis=1))
    return np.concatenate(outputs)


def _perceptron(state: State, rows: Matrix) -> NDArray[np.float64]:
    values: Any = rows
    for layer in state["layers"]:
        values = _ACTIVATIONS[layer["activation"]](values @ layer["weights"].astype(float) + layer["bias"])
    return values


def _skops_bytes(estimator: Any) -> bytes:
    import skops.io

    name, content = type(estimator).__name__, skops.io.dumps(estimator)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = archive.read("schema.json").decode()
    if any(f'"{attribute}":' in schema for attribute in _TRAINING_ROWS):
        raise InputError(
            f"{name} cannot be saved, as it keeps rows of its training patients. Fit another estimator."
        )
    if untrusted := skops.io.get_untrusted_types(data=content):
        raise InputError(
            f"{name} cannot be saved, as skops does not trust {some_of(untrusted)} and would not load it. "
            "Fit a shipped model, a forest, or an estimator that skops trusts, such as a linear one."
        )
    return content
