"""TransE (Bordes et al., 2013): vectors for which subject + predicate lies close to object.

The model, its margin loss and its negative sampler are PyKEEN's. The loop is ours, as PyKEEN's
gathers each batch in Python, allocates a gradient for every vector several times a step, collects
garbage every epoch and prepares checkpoints on disk.
"""

import os
import sys
import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cohortkg.errors import InputError, import_extra
from cohortkg.progress import track

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["import_pykeen", "transe_vectors"]

MIN_BATCH = 256
# Each step touches every vector, so a fixed number of steps keeps an epoch linear in the graph's size.
STEPS_PER_EPOCH = 8
# Triples scored at once. Beyond this their vectors no longer fit the processor's cache.
_SLICE = 1_024


def transe_vectors(
    triples: NDArray[np.integer],
    *,
    dimensions: int = 64,
    epochs: int = 100,
    seed: int = 0,
    learning_rate: float = 0.01,
    terms: int | None = None,
) -> NDArray[np.float32]:
    """Train on the processor, with Adam and one corrupted triple for each true one.

    The result depends on neither the order of the triples nor their repeats, and no global random
    state changes.

    Args:
        triples: Term numbers of subject, predicate and object; shape (n, 3).
        terms: How many rows to return; by default the highest term number plus one.

    Returns:
        Shape (terms, dimensions). A subject or object has a vector of length 1, a term that is
        only a predicate has its translation, and a term in no triple has zeros.
    """
    if triples.ndim != 2 or triples.shape[1] != 3 or not len(triples) or triples.min() < 0:
        raise InputError("TransE needs at least one triple, as term numbers in an array of shape (n, 3).")
    if dimensions < 1 or epochs < 1 or not learning_rate > 0:
        raise InputError("TransE needs dimensions, epochs and a learning rate above zero.")
    import_pykeen()
    import torch
    from pykeen.models import TransE
    from pykeen.sampling import BasicNegativeSampler
    from pykeen.triples import KGInfo
    from pykeen.utils import NoRandomSeedNecessary

    from cohortkg.models.networks.torch_tools import one_thread, seeded

    # Unused numbers must not be drawn as negatives, so PyKEEN gets consecutive ones.
    entities, ends = np.unique(triples[:, [0, 2]], return_inverse=True)
    relations, middles = np.unique(triples[:, 1], return_inverse=True)
    mapped = torch.from_numpy(np.unique(np.column_stack([ends[:, 0], middles, ends[:, 1]]), axis=0))
    sizes = {"num_entities": len(entities), "num_relations": len(relations)}
    if len(entities) < 2:
        raise InputError("TransE needs at least two distinct subjects or objects.")

    with seeded(seed), one_thread():
        model = TransE(
            triples_factory=KGInfo(**sizes, create_inverse_triples=False),
            embedding_dim=dimensions,
            random_seed=NoRandomSeedNecessary,
        )
        sampler = BasicNegativeSampler(mapped_triples=mapped, **sizes)
        (entity,), (relation,) = (
            each.parameters() for each in (model.entity_representations, model.relation_representations)
        )
        entity.grad, relation.grad = torch.zeros_like(entity), torch.zeros_like(relation)
        optimiser = torch.optim.Adam([entity, relation], lr=learning_rate, fused=True)
        batch_size = max(MIN_BATCH, -(-len(mapped) // STEPS_PER_EPOCH))
        for _ in track(range(epochs), "TransE", epochs):
            for batch in mapped[torch.randperm(len(mapped))].split(batch_size):
                optimiser.zero_grad(set_to_none=False)
                _add_gradients(model, entity, relation, batch, sampler.corrupt_batch(batch)[:, 0])
                optimiser.step()
                entity.data /= entity.data.norm(dim=1, keepdim=True)

    vectors = np.zeros((int(triples.max()) + 1 if terms is None else terms, dimensions), dtype=np.float32)
    vectors[relations] = relation.detach().numpy()
    vectors[entities] = entity.detach().numpy()
    return vectors


def _add_gradients(model: Any, entity: "Tensor", relation: "Tensor", true: "Tensor", false: "Tensor") -> None:
    """Add the gradient of the batch's mean loss, slice by slice, to the rows that it touches."""
    import torch

    tables = (entity, relation, entity)
    for part in zip(true.split(_SLICE), false.split(_SLICE), strict=True):
        columns = torch.cat(part).T.contiguous()
        rows = [t.detach().index_select(0, c).requires_grad_() for t, c in zip(tables, columns, strict=True)]
        loss = model.loss.process_slcwa_scores(*model.interaction(*rows).chunk(2))
        gradients = torch.autograd.grad(loss * len(part[0]) / len(true), rows)
        for table, column, gradient in zip(tables, columns, gradients, strict=True):
            assert table.grad is not None
            table.grad.index_add_(0, column, gradient)


def import_pykeen() -> None:
    """On import PyKEEN makes folders under the user's home, which may be read-only or shared."""
    from cohortkg.models.networks.torch_tools import import_compiler

    import_compiler()
    if "PYSTOW_HOME" in os.environ or "pykeen.models" in sys.modules:
        import_extra("pykeen.models", "embeddings")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYSTOW_HOME"] = folder
        try:
            import_extra("pykeen.models", "embeddings")
        finally:
            del os.environ["PYSTOW_HOME"]
