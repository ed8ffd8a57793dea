"""Shared nodes start from a language model's vectors of their labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cohortkg.arguments import listed
from cohortkg.cohort import Cohort
from cohortkg.errors import InputError, import_extra
from cohortkg.ontology.interface import Coverage, Ontology, Vectors, gap
from cohortkg.ontology.nodes import Nodes
from cohortkg.template import Template, TimeSetting

__all__ = ["SAPBERT", "Labels", "ShuffledLabels"]

SAPBERT = "cambridgeltl/SapBERT-from-PubMedBERT-fulltext"
Pooling = Literal["auto", "cls", "mean"]


@dataclass(frozen=True, kw_only=True)
class Labels(Ontology):
    """SapBERT is by Liu et al., "Self-Alignment Pretraining for Biomedical Entity Representations" (2021).

    Attributes:
        model: A name on the Hugging Face Hub, or a folder.
        pooling: `auto` is the model's own if it declares one, and otherwise its CLS token, as for SapBERT.
        files: Ontologies that label classes and codes, besides those that the template names.
    """

    name = "labels"
    gives_vectors = True

    model: str | Path = SAPBERT
    pooling: Pooling = "auto"
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", tuple(Path(file).expanduser() for file in listed(self.files)))
        folder = Path(self.model).expanduser()
        if folder.is_dir():
            object.__setattr__(self, "model", folder.resolve())
        elif isinstance(self.model, Path) or folder.is_absolute() or self.model.startswith("."):
            raise InputError(f"ontology.model={self.model} is no folder. Correct the path.")

    @cached_property
    def revision(self) -> str | None:
        """Kept with the arm, so that a worker on another machine loads the commit that its key stands for."""
        return None if isinstance(self.model, Path) else _commit(self.model)

    def reads(self, template: Template) -> tuple[Path, ...]:
        return template.ontologies

    def coverage(self, cohort: Cohort, template: Template, time: TimeSetting) -> Coverage:
        nodes = self._nodes(cohort, template, time)
        if not any(node.label for node in nodes):
            raise InputError(
                f"No shared node under {template.name} has a label, so ontology={self.name} would add "
                "nothing. Give the features labels in a cohort file."
            )
        lacking = [node.term for node in nodes if not node.label]
        named = [node.term for node in nodes if node.label and not node.is_labelled]
        gaps = (
            *gap(self.name, lacking, len(nodes), "shared nodes have no label, and start from random vectors"),
            *gap(
                self.name, named, len(nodes), "shared nodes have no label, and go by the words of their name"
            ),
        )
        return Coverage(self._source(), gaps)

    def vectors(
        self, terms: Sequence[str], cohort: Cohort, template: Template, time: TimeSetting, seed: int
    ) -> Vectors:
        nodes = self._nodes(cohort, template, time)
        wanted = [nodes[term].label for term in terms]
        # All the graph's labels, so that a node's vector does not depend on which others are asked for.
        labels = sorted({*wanted, *(node.label for node in nodes)} - {""})
        encoded = self._assigned(_encode(str(self.model), self.revision, self.pooling, labels), seed)
        row = {label: number for number, label in enumerate([*labels, ""])}
        return np.vstack([encoded, np.zeros_like(encoded[:1])])[[row[label] for label in wanted]]

    def _nodes(self, cohort: Cohort, template: Template, time: TimeSetting) -> Nodes:
        return Nodes(cohort, template, time, [*template.ontologies, *self.files])

    def _assigned(self, vectors: Vectors, seed: int) -> Vectors:
        """Which label gets which vector."""
        return vectors

    def _source(self) -> str:
        model = f"the model in {self.model.name}" if isinstance(self.model, Path) else self.model
        return f"shared nodes start from the vectors that {model} gives their labels"


@dataclass(frozen=True, kw_only=True)
class ShuffledLabels(Labels):
    """The control for `Labels`: the same vectors, each given to another label."""

    name = "shuffled"

    def _assigned(self, vectors: Vectors, seed: int) -> Vectors:
        order = np.random.default_rng(seed).permutation(len(vectors))
        return vectors[np.roll(order, 1)][np.argsort(order)]

    def _source(self) -> str:
        return f"{super()._source()}, shuffled as a control"


@cache
def _commit(model: str) -> str:
    """The Hub's latest or, without the internet, the one in its cache. A snapshot's folder is named by it."""
    hub = import_extra("huggingface_hub", "ontology")
    with _loading(model):
        try:
            return Path(hub.hf_hub_download(model, "config.json")).parent.name
        except hub.errors.EntryNotFoundError:
            # A model of static vectors has no transformer to configure.
            return Path(hub.hf_hub_download(model, "modules.json")).parent.name


def _encode(model: str, revision: str | None, pooling: Pooling, labels: Sequence[str]) -> Vectors:
    folder = Path(model)
    changed = (
        max((file.stat().st_ctime_ns for file in folder.rglob("*")), default=0) if folder.is_dir() else 0
    )
    vectors = _load(model, revision, pooling, changed).encode(list(labels), show_progress_bar=False)
    return np.asarray(vectors, dtype=np.float32)


@lru_cache(maxsize=1)
def _load(model: str, revision: str | None, pooling: Pooling, changed: int) -> Any:
    library = import_extra("sentence_transformers", "ontology")
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
    from sentence_transformers.util import is_sentence_transformer_model

    # On the processor, so that the vectors do not depend on the machine. Labels are few and short.
    with _loading(model):
        if pooling == "auto" and model != SAPBERT and is_sentence_transformer_model(model, revision=revision):
            return library.SentenceTransformer(
                model, revision=revision, device="cpu", trust_remote_code=False
            )
        # Left to itself, the library would average the tokens of a model that declares no pooling.
        pinned = {f"{part}_kwargs": {"revision": revision} for part in ("model", "processor", "config")}
        tokens = Transformer(model, **pinned)
        pooled = Pooling(tokens.get_embedding_dimension(), "cls" if pooling == "auto" else pooling)
        return library.SentenceTransformer(modules=[tokens, pooled], device="cpu")


@contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The Hub's client, its HTTP library and the readers of weights have no error class in common.
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(
            f"Cannot load the model {model}: {reason.rstrip('.')}. Without the internet, give a copy of it "
            "with ontology.model=FOLDER."
        ) from error
