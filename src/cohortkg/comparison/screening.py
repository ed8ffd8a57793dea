"""Score many sets of a table's columns on one fold, at about the cost of one linear model.

The model is linear discriminant analysis with a ridge. It has a closed form, so one covariance matrix
serves every set. A number enters as whether it was recorded, and as ramps between its training quantiles.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.special import softmax

from cohortkg.models import Table, Training
from cohortkg.models.interface import Patients

__all__ = ["MAX_PATIENTS", "screen"]

# Of the training patients, and of the validation patients. More would barely move so small a model.
MAX_PATIENTS = 10_000
_KNOTS = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
# Added to each variance, in units of one patient's weight.
_PENALTIES = (1.0, 30.0, 300.0)

Floats = NDArray[np.floating]


def screen(table: Table, sets: Sequence[NDArray[np.integer]], training: Training, test: Patients) -> Floats:
    """Class probabilities from each set of columns alone; shape (sets, test patients, classes)."""
    rng = np.random.default_rng(training.seed)
    train, validation = (
        np.sort(rng.permutation(len(part))[:MAX_PATIENTS]) for part in (training.train, training.validation)
    )
    basis = _Basis(table, training.train[train])
    rows, labels = basis(training.train[train]), training.train_labels[train]
    is_class = (labels[:, None] == np.arange(training.classes)).astype(np.float32)
    sizes, centre = is_class.sum(axis=0), rows.mean(axis=1, keepdims=True)
    rows -= centre
    means = rows @ is_class / np.maximum(sizes, 1)
    rows -= means @ is_class.T
    scatter, priors = rows @ rows.T, np.log(sizes + 0.5)

    held_out = basis(training.validation[validation]) - centre
    answers = training.validation_labels[validation], np.arange(len(validation))
    weights = np.zeros((len(sets), training.classes, len(rows)), dtype=np.float32)
    offsets = np.zeros((len(sets), training.classes, 1))
    for number, columns in enumerate(sets):
        own, least = np.flatnonzero(np.isin(basis.columns, columns)), np.inf
        block, given = scatter[np.ix_(own, own)], held_out[own]
        for penalty in _PENALTIES:
            factor = linalg.cho_factor(block + np.diag(np.full(len(own), penalty, np.float32)))
            slopes = linalg.cho_solve(factor, means[own]).T * len(train)
            offset = (priors - (slopes * means[own].T).sum(axis=1) / 2)[:, None]
            loss = -np.log(softmax(slopes @ given + offset, axis=0)[answers] + 1e-12).mean()
            if loss < least:
                least, weights[number][:, own], offsets[number] = loss, slopes, offset

    # A sparse product adds each patient's terms in the same order, so equal records stay tied.
    slopes_by_row = sparse.csr_array(weights.reshape(-1, len(rows)))
    parts = np.array_split(test, -(-len(test) // MAX_PATIENTS))
    scores = np.hstack([slopes_by_row @ (basis(part) - centre) for part in parts])
    return softmax(scores.reshape(len(sets), training.classes, -1) + offsets, axis=1).transpose(0, 2, 1)


class _Basis:
    """`columns` gives the table's column behind each term. Every term lies within one unit."""

    def __init__(self, table: Table, train: Patients) -> None:
        self._table, self._numbers = table, np.flatnonzero(table.is_number)
        self.columns = np.r_[np.arange(len(table.names)), np.tile(self._numbers, len(_KNOTS) - 1)]
        ordered = np.sort(self._dense(train)[self._numbers])
        last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
        knots = np.take_along_axis(ordered, np.rint(last * _KNOTS).astype(int), axis=1).T[:, :, None]
        self._starts, widths = knots[:-1], np.diff(knots, axis=0)
        # Between equal knots, a ramp becomes a step.
        self._widths = np.where(widths > 0, widths, np.finfo(float).tiny)

    def __call__(self, patients: Patients) -> NDArray[np.float32]:
        """Shape (terms, patients)."""
        values = self._dense(patients)
        terms = np.zeros((len(self.columns), len(patients)), dtype=np.float32)
        terms[: len(values)] = ~np.isnan(values)
        ramps = terms[len(values) :].reshape(*self._starts.shape[:2], len(patients))
        numbers = values[self._numbers]
        with np.errstate(over="ignore"):
            for ramp, start, width in zip(ramps, self._starts, self._widths, strict=True):
                # Unlike `clip`, these turn a gap into zero.
                np.fmin(np.fmax((numbers - start) / width, 0), 1, out=ramp)
        return terms

    def _dense(self, patients: Patients) -> NDArray[np.float64]:
        """NaN where nothing was recorded; shape (columns, patients)."""
        cells = self._table.cells[patients].tocoo()
        values = np.full(cells.shape[::-1], np.nan)
        values[cells.col, cells.row] = cells.data
        return values
