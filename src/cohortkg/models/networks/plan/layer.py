"""Run a plan's steps in torch, forward and backward, with sparse products alone."""

from typing import Any

import numpy as np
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
        self._is_empty, is_plain = not matrix.nnz, bool((matrix.data == 1).all())
        self._values = (
            None if is_plain else torch.tensor(matrix.data, device=device).to(torch.get_default_dtype())
        )

    def times(self, dense: Tensor) -> Tensor:
        if self._is_empty:
            return dense.new_zeros(len(self._starts) - 1, dense.shape[1])
        # The checks of `functional.embedding_bag` take longer than most of these products.
        return torch.embedding_bag(
            dense.detach().contiguous(),
            self._columns,
            self._starts,
            per_sample_weights=self._values,
            include_last_offset=True,
        )[0]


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

    def __init__(self, step: Step, rows_before: int, device: torch.device, variants: int = 1) -> None:
        """With `variants`, so many consecutive relations of the step share one weight."""
        sums, by_entry = step.sums, step.relations.astype(np.int32)[step.sums.indices]
        # The entries of a row are in order of relation, so a pair is a run of them.
        is_start = np.r_[True, by_entry[1:] != by_entry[:-1], True][: sums.nnz + 1]
        is_start[sums.indptr] = True
        starts = np.flatnonzero(is_start).astype(np.int32)
        if (pairs := len(starts) - 1) < len(step.relations):
            order = np.argsort(by_entry[starts[:-1]], kind="stable")
            relations, senders = by_entry[starts[order]], step.senders.astype(np.int32)[sums.indices]
            before = sparse.csr_array((sums.data, senders, starts), (pairs, rows_before))[order]
            after = sparse.csr_array(
                (np.ones(pairs), np.argsort(order), np.searchsorted(starts, sums.indptr)),
                (sums.shape[0], pairs),
            )
            self.pick, self.sums = SparseMatrix(before, device), SparseMatrix(after, device)
        else:
            relations = step.relations
            self.pick, self.sums = (
                selection(step.senders, rows_before, device),
                SparseMatrix(step.sums, device),
            )
        relations, self.variants = np.divmod(relations, variants)
        self.relations, self.sizes = (part.tolist() for part in np.unique(relations, return_counts=True))

    def __call__(self, states: Tensor, weights: Tensor) -> Tensor:
        """States of shape (rows before, in) and weights (relations, in, out) give (rows, out)."""
        return _Convolve.apply(states, weights, self)

    def transform(self, states: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The rows that are multiplied by a weight, before and after. It records no gradient."""
        sent = self.pick.rows.times(states)
        messages = sent.new_empty(sent.shape[0], weights.shape[2])
        blocks = sent.split_with_sizes(self.sizes), messages.split_with_sizes(self.sizes)
        for relation, block, out in zip(self.relations, *blocks, strict=True):
            torch.mm(block, weights[relation], out=out)
        return sent, messages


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
        sent, messages = step.transform(states, weights)
        context.step = step
        context.save_for_backward(sent, weights)
        return step.sums.rows.times(messages)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (sent, weights), step = context.saved_tensors, context.step
        by_message = step.sums.columns.times(gradients[0])
        by_sent, by_weight = torch.empty_like(sent), torch.zeros_like(weights)
        transposed = weights.mT
        for relation, block, incoming, out in zip(
            step.relations,
            sent.T.split_with_sizes(step.sizes, dim=1),
            by_message.split_with_sizes(step.sizes),
            by_sent.split_with_sizes(step.sizes),
            strict=True,
        ):
            if context.needs_input_grad[1]:
                torch.mm(block, incoming, out=by_weight[relation])
            torch.mm(incoming, transposed[relation], out=out)
        return step.pick.columns.times(by_sent), by_weight, None
