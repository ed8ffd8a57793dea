"""Run a plan's steps in torch, forward and backward, with sparse products alone."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from cohortkg.models.networks.plan.compiling import Step

__all__ = ["Convolution", "SparseMatrix", "selection"]


class _Rows:
    """Compressed rows. Of torch's sparse kernels, `embedding_bag` is the fastest, and is deterministic."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self._columns = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        self._starts = torch.tensor(matrix.indptr, dtype=torch.int32, device=device)
        is_plain = bool((matrix.data == 1).all())
        self._values = (
            None if is_plain else torch.tensor(matrix.data, device=device).to(torch.get_default_dtype())
        )

    def times(self, dense: Tensor) -> Tensor:
        if not len(self._columns):
            return dense.new_zeros(len(self._starts) - 1, dense.shape[1])
        return torch.nn.functional.embedding_bag(
            self._columns,
            dense.detach().contiguous(),
            self._starts,
            mode="sum",
            per_sample_weights=self._values,
            include_last_offset=True,
        )


class SparseMatrix:
    """A constant matrix, to multiply with `@`. Its transpose is made once, for the first gradient."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.rows, self.entries = _Rows(matrix, device), matrix.nnz
        self._pending: sparse.csr_array | None = matrix
        self._device = device

    @property
    def columns(self) -> _Rows:
        if self._pending is not None:
            self._columns, self._pending = _Rows(self._pending.T.tocsr(), self._device), None
        return self._columns

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self)


def selection(rows: np.ndarray, count: int, device: torch.device) -> SparseMatrix:
    """The matrix that picks these rows out of `count`. Unlike indexing, its gradient needs no scatter."""
    ones = np.ones(len(rows), dtype=np.float32)
    return SparseMatrix(sparse.csr_array((ones, rows, np.arange(len(rows) + 1)), (len(rows), count)), device)


class Convolution:
    """A step as the R-GCN sum `out[i] = sum over edges (j, r, i) of weight * h[j] @ W[r]`.

    Each distinct message is transformed once, and then added up. Where messages outnumber the pairs of a row
    and a relation, those pairs are added up first and transformed instead. So the cost is
    min(messages, pairs) x width^2 + entries x width.
    See Schlichtkrull et al., "Modeling Relational Data with Graph Convolutional Networks" (2018).
    """

    def __init__(self, step: Step, rows_before: int, device: torch.device) -> None:
        rows, entries = step.sums.shape[0], step.sums.tocoo()
        pair, pairs = pd.factorize(step.relations[entries.col] * rows + entries.row, sort=True)
        if len(pairs) < len(step.relations):
            relations, numbers = pairs // rows, np.arange(len(pairs))
            before = sparse.csr_array(
                (entries.data, (pair, step.senders[entries.col])), (len(pairs), rows_before)
            )
            after = sparse.csr_array((np.ones(len(pairs)), (pairs % rows, numbers)), (rows, len(pairs)))
            self.pick, self.sums = SparseMatrix(before, device), SparseMatrix(after, device)
        else:
            relations = step.relations
            self.pick, self.sums = (
                selection(step.senders, rows_before, device),
                SparseMatrix(step.sums, device),
            )
        distinct, firsts = np.unique(relations, return_index=True)
        spans = pairwise([*firsts.tolist(), len(relations)])
        self.blocks = [(int(relation), slice(*span)) for relation, span in zip(distinct, spans, strict=True)]

    def __call__(self, states: Tensor, weights: Tensor) -> Tensor:
        """States of shape (rows before, in) and weights (relations, in, out) give (rows, out)."""
        return _Convolve.apply(states, weights, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        context.matrix = matrix
        return matrix.rows.times(dense)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.matrix.columns.times(gradients[0]), None


class _Convolve(torch.autograd.Function):
    """By hand, as autograd would make a full-sized gradient for each relation's slice."""

    @staticmethod
    def forward(context: Any, states: Tensor, weights: Tensor, step: Convolution) -> Tensor:
        sent = step.pick.rows.times(states)
        messages = sent.new_empty(len(sent), weights.shape[2])
        for relation, block in step.blocks:
            torch.mm(sent[block], weights[relation], out=messages[block])
        context.step = step
        context.save_for_backward(sent, weights)
        return step.sums.rows.times(messages)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (sent, weights), step = context.saved_tensors, context.step
        by_message = step.sums.columns.times(gradients[0])
        by_sent, by_weight = torch.empty_like(sent), torch.zeros_like(weights)
        for relation, block in step.blocks:
            if context.needs_input_grad[1]:
                torch.mm(sent[block].T, by_message[block], out=by_weight[relation])
            torch.mm(by_message[block], weights[relation].T, out=by_sent[block])
        return step.pick.columns.times(by_sent), by_weight, None
