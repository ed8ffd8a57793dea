"""The stored form of graph networks: for each member, its vocabulary, its scalers and its weights."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import nn

from cohortkg.models.catalogue import default_model
from cohortkg.models.networks.compiler import Compiler
from cohortkg.models.networks.encoding import Encoding, Quantiles
from cohortkg.models.networks.layers import Network
from cohortkg.models.networks.training import NetworkPredictor
from cohortkg.saved.folder import State
from cohortkg.tasks import Task

__all__ = ["networks_from", "networks_state"]


def networks_state(predictor: NetworkPredictor) -> State:
    assert predictor.source_key is None
    return {"batch": predictor.batch, "members": [_member_state(*member) for member in predictor.members]}


def networks_from(state: State, task: Task, model: str) -> NetworkPredictor:
    return NetworkPredictor(
        task, [_member_from(own, task, model) for own in state["members"]], state["batch"], None
    )


def _member_state(collate: Any, network: nn.Module) -> State:
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    state = {
        "encoding": _encoding_state(collate.encoding),
        "relations": collate.relations.tolist(),
        "layers": collate.layers,
        "width": weights["embedding"].shape[1],
        "weights": weights,
    }
    if isinstance(collate, Compiler):
        state |= {"views": collate.views, "repeated": collate.repeated, "links": collate.links}
    return state


def _member_from(state: State, task: Task, model: str) -> tuple[Any, nn.Module]:
    encoding, relations = _encoding_from(state["encoding"]), pd.Index(state["relations"])
    collate: Any
    network: nn.Module
    if "views" in state:
        collate = Compiler(
            encoding=encoding,
            relations=relations,
            views=tuple(state["views"]),
            repeated=state["repeated"],
            layers=state["layers"],
            links=state["links"],
        )
        network = Network(collate, state["width"], np.zeros(task.outputs), torch.Generator())
    else:
        from cohortkg.models.geometric import Collator, GeometricModel

        if not isinstance(shipped := default_model(model), GeometricModel):
            raise ValueError(f"{model} is no network of PyTorch Geometric")
        collate = Collator(encoding=encoding, relations=relations, layers=state["layers"])
        network = replace(shipped, width=state["width"]).network(collate, np.zeros(task.outputs), seed=0)
    network.load_state_dict({name: torch.tensor(array) for name, array in state["weights"].items()})
    return collate, network.eval()


def _encoding_state(encoding: Encoding) -> State:
    quantiles = encoding.quantiles
    return {
        "terms": encoding.terms.tolist(),
        "term_states": _matrix_state(encoding.term_states),
        "term_keys": _matrix_state(encoding.term_keys),
        "channels": quantiles.channels,
        "paths": quantiles.paths,
        "bounds": quantiles.bounds,
        "curves": quantiles.curves,
        "channel_scales": quantiles.scales,
        "blocks": encoding.blocks,
        "block_scales": encoding.scales,
        "groups": encoding.groups,
    }


def _encoding_from(state: State) -> Encoding:
    return Encoding(
        terms=pd.Index(state["terms"]),
        term_states=_matrix_from(state["term_states"]),
        term_keys=_matrix_from(state["term_keys"]),
        quantiles=Quantiles(
            channels=state["channels"],
            paths=state["paths"],
            bounds=state["bounds"],
            curves=state["curves"],
            scales=state["channel_scales"],
        ),
        blocks=state["blocks"],
        scales=state["block_scales"],
        groups=state["groups"],
    )


def _matrix_state(matrix: sparse.csr_array) -> State:
    return {
        "data": matrix.data,
        "indices": matrix.indices,
        "indptr": matrix.indptr,
        "shape": list(map(int, matrix.shape)),
    }


def _matrix_from(state: State) -> sparse.csr_array:
    matrix = sparse.csr_array((state["data"], state["indices"], state["indptr"]), tuple(state["shape"]))
    matrix.check_format()
    return matrix
