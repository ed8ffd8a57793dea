"""Find mentions with a Hugging Face token-classification model."""

import json
import logging
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cohortkg.communities.notes.mentions import Mention
from cohortkg.errors import InputError, import_extra, some_of
from cohortkg.storage import digest

__all__ = ["DEFAULT_MODEL", "Tagger", "TaggerSettings"]

log = logging.getLogger(__name__)

DEFAULT_MODEL = "OpenMed/OpenMed-NER-PathologyDetect-PubMed-109M"
CACHE_FORMAT = 2
MAX_WINDOW = 512


@dataclass(frozen=True)
class TaggerSettings:
    """Which model finds mentions, and which of its entities count.

    Attributes:
        model: Its name on the Hub, or its folder. None is `DEFAULT_MODEL`.
        labels: The kinds of entity to keep, such as "DISEASE". By default, all.
        min_score: The least confidence to keep.
    """

    model: str | None = None
    labels: tuple[str, ...] | None = None
    min_score: float = 0.0
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise InputError(f"ner.min_score={self.min_score} should be from 0 to 1.")


class Tagger:
    """A token-classification model. Long notes are read in overlapping windows.

    Args:
        cache: A file that keeps each note's entities, by the note's text and the model's version.

    Attributes:
        description: The model's name, unless that is a path, which a report may not show.
    """

    def __init__(self, settings: TaggerSettings, cache: Path | None = None) -> None:
        model, labels = settings.model or DEFAULT_MODEL, settings.labels
        folder = Path(model).expanduser()
        self.description = "a model in a folder" if folder.is_dir() else model
        self._name = str(folder) if folder.is_dir() else model
        self._min_score, self._device, self._cache = settings.min_score, settings.device, cache
        with self._loading():
            self._transformers = import_extra("transformers", "ner")
            self._config = self._transformers.AutoConfig.from_pretrained(self._name, trust_remote_code=False)
        tags = self._config.id2label.values()
        known = sorted({tag.removeprefix("B-").removeprefix("I-") for tag in tags} - {"O"})
        self._labels = set(known if labels is None else labels)
        if not self._labels or not self._labels <= set(known):
            raise InputError(f"ner.labels should be among those of {model}: {some_of(known, 30)}.")
        if labels is None and len(known) > 1:
            log.warning(f"{model} finds {some_of(known, 12)}. All count as diseases; ner.labels chooses.")
        files = sorted(path for path in folder.iterdir() if path.is_file()) if folder.is_dir() else []
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        revision = None if stamps else self._snapshot()
        self._key = digest(CACHE_FORMAT, self._name, revision, stamps, self._transformers.__version__)

    def find(self, notes: Iterable[str]) -> Iterator[list[Mention]]:
        with self._store() as store:
            for note in notes:
                key = digest(self._key, note)
                if saved := store.execute("SELECT entities FROM notes WHERE key = ?", (key,)).fetchone():
                    entities = json.loads(saved[0])
                else:
                    entities = self._entities(note)
                    with store:
                        store.execute(
                            "INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(entities))
                        )
                yield [
                    Mention(start, end, score)
                    for start, end, score, label in entities
                    if label in self._labels and score >= self._min_score
                ]

    def _entities(self, note: str) -> list[tuple[int, int, float, str]]:
        return [
            (int(entity["start"]), int(entity["end"]), float(entity["score"]), entity["entity_group"])
            for entity in self._pipeline(note)
        ]

    def _snapshot(self) -> str:
        """The Hub's cache keeps a model in a folder named by its commit."""
        with self._loading():
            return Path(self._transformers.utils.cached_file(self._name, "config.json")).parent.name

    @cached_property
    def _pipeline(self) -> Any:
        transformers = self._transformers
        with self._loading():
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._name, trust_remote_code=False)
            model, loaded = transformers.AutoModelForTokenClassification.from_pretrained(
                self._name, trust_remote_code=False, output_loading_info=True
            )
        if missing := sorted(loaded["missing_keys"]):
            raise InputError(
                f"{self._name} has no trained weights for {some_of(missing, 2)}, so its labels would be "
                "random. Choose a token-classification model."
            )
        # Many tokenizers declare no limit, and RoBERTa reserves two of its positions.
        positions = getattr(self._config, "max_position_embeddings", MAX_WINDOW + 2) - 2
        tokenizer.model_max_length = window = min(tokenizer.model_max_length, positions, MAX_WINDOW)
        try:
            return transformers.pipeline(
                "token-classification",
                model=model,
                tokenizer=tokenizer,
                aggregation_strategy="average",
                stride=window // 4,
                device=self._device,
                pipeline_class=_word_level_pipeline(),
            )
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InputError(f"{self._name} cannot run with ner.device={self._device}: {error}") from error

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError, ValueError) as error:
            which = "the default model" if self._name == DEFAULT_MODEL else "the model"
            raise InputError(
                f"Cannot load {which} {self._name}, which finds the diseases in notes. Offline, either:\n"
                "- give a term list with terms=FILE: an OBO or OWL ontology such as the HPO's hp.obo, an ICD "
                "table, or a .txt file with a term on each line; or\n"
                f"- run `hf download {DEFAULT_MODEL} --local-dir FOLDER` on a machine with the internet, "
                "copy the folder here, and give it with ner.model=FOLDER.\n"
                f"The cause: {str(error).splitlines()[0]}"
            ) from error

    @contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._cache or ":memory:")) as store:
                store.execute("CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, entities TEXT)")
                yield store
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use the cache {self._cache}: {error}. Delete it and rerun.") from error


@cache
def _word_level_pipeline() -> type:
    """The class is made on first use, as transformers is optional and slow to import."""
    from transformers import TokenClassificationPipeline

    class WordLevelPipeline(TokenClassificationPipeline):
        """Averages scores over words that end at punctuation, whatever the tokenizer.

        For RoBERTa's and SentencePiece tokenizers, transformers takes a word to last until the next space.
        The full stop of "gout." then votes on the word's label, and often outvotes it.
        """

        def gather_pre_entities(self, sentence: str, *arguments: Any, **options: Any) -> list[dict[str, Any]]:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Tokenizer does not support real words")
                tokens = super().gather_pre_entities(sentence, *arguments, **options)
            kept: list[dict[str, Any]] = []
            for token in tokens:
                # A SentencePiece token includes the space before it, or is nothing but that space.
                text = sentence[token["start"] : token["end"]].lstrip()
                if text and token["word"] != "▁":
                    start = token["start"] = token["end"] - len(text)
                    is_joined = bool(kept) and kept[-1]["end"] >= start
                    token["is_subword"] &= is_joined and sentence[max(start - 1, 0) : start + 1].isalnum()
                    kept.append(token)
            return kept

    return WordLevelPipeline
