"""A record is linked to the ancestors of its code, so rare codes of one family share a node."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortkg.arguments import listed
from cohortkg.cohort import Code, Cohort
from cohortkg.cohort.codes import EXCLUDED, code_of, codes_of
from cohortkg.cohort.hierarchy import Hierarchy, load_hierarchy
from cohortkg.errors import InputError, some_of
from cohortkg.graph import Graph, read_back
from cohortkg.ontology.interface import Coverage, Meanings, Ontology, gap
from cohortkg.template import Template, TimeSetting
from cohortkg.template.placeholders import BASE, Concept

__all__ = ["FALLS_UNDER", "Ancestors", "CodeAncestors"]

FALLS_UNDER = f"<{BASE}terms#fallsUnder>"


@dataclass(frozen=True, kw_only=True)
class Ancestors(Ontology, ABC):
    """Each ancestor hangs on the node that holds the code, so it is as near to the patient as the code is."""

    adds_triples = True

    @abstractmethod
    def lookup(self, codes: tuple[Code, ...]) -> Mapping[Code, Sequence[Code]]:
        """The ancestors of those codes that have any. It is called for every batch, with the same codes."""

    @abstractmethod
    def source(self) -> str:
        """Where ancestors come from, to follow "their codes' ancestors"."""

    def lineages(self, cohort: Cohort) -> dict[Code, list[Code]]:
        """What each code falls under. One that is an ancestor of another also falls under itself."""
        codes = codes_of(cohort)
        found = self.lookup(codes)
        headings = {ancestor for ancestors in found.values() for ancestor in ancestors}
        return {code: sorted({*found.get(code, ()), *({code} & headings)}) for code in codes}

    def coverage(self, cohort: Cohort, template: Template, time: TimeSetting) -> Coverage:
        lineages = {code: own for code, own in self.lineages(cohort).items() if code.system != EXCLUDED}
        lacking = [str(code) for code, lineage in lineages.items() if not lineage]
        if len(lacking) == len(lineages):
            raise InputError(
                f"ontology={self.name} would add nothing: "
                + (f"no ancestor {self.source()} was found for {some_of(lacking)}. " if lacking else "")
                + ("Correct the codes" if lacking else "no feature has a code. Give codes")
                + " in a cohort file, as in `code: ATC:C08CA06`, give their hierarchy in ontology.files, "
                "or choose another ontology."
            )
        uncoded = [f.name for f in cohort.features if not (f.level_codes if f.kind == "category" else f.code)]
        gaps = (
            *gap(self.name, lacking, len(lineages), "codes have no known ancestor"),
            *gap(self.name, uncoded, len(cohort.features), "features have no code, and so no ancestor"),
        )
        return Coverage(f"records are linked to their codes' ancestors {self.source()}", gaps)

    @property
    def informs_tables(self) -> bool:
        return True

    def meanings(self, cohort: Cohort, template: Template | None, time: TimeSetting, seed: int) -> Meanings:
        lineages = self.lineages(cohort)
        return Meanings(
            ancestors={
                (feature.name, level): [str(ancestor) for ancestor in lineages[code]]
                for feature in cohort.features
                for level in (feature.level_codes if feature.kind == "category" else [None])
                if (code := code_of(feature, level))
            }
        )

    def extend(self, graph: Graph, cohort: Cohort, template: Template, time: TimeSetting) -> Graph:
        found, lineages = read_back(graph, template, cohort, time), self.lineages(cohort)
        rows = found.observations
        levels = [*rows["category"].cat.categories, None]
        case_of_row, cases = pd.factorize(
            rows["feature"].to_numpy(np.int64) * len(levels)
            + rows["category"].cat.codes.to_numpy(np.int64) % len(levels)
        )
        concepts = [
            Concept(at, cohort.features[at], "", levels[level])
            for at, level in zip(*np.divmod(cases, len(levels)), strict=True)
        ]
        codes = [code_of(concept.feature, concept.category) for concept in concepts]
        pairs = [(case, f"<{a.iri}>") for case, code in enumerate(codes) if code for a in lineages[code]]
        if not pairs:
            return graph

        own = graph.numbers([f"<{concept.code.iri}>" if concept.code else "" for concept in concepts])
        carriers = found.carriers.assign(case=case_of_row[found.carriers["observation"]])
        graph = _with_terms(graph, [FALLS_UNDER, *(term for _, term in pairs)])
        ancestors = pd.DataFrame(pairs, columns=["case", "term"])
        ancestors["ancestor"] = graph.numbers(ancestors.pop("term").tolist())
        links = _holders(graph, carriers, own).merge(ancestors).drop_duplicates(["holder", "ancestor"])
        return _with_links(graph, links)


@dataclass(frozen=True, kw_only=True)
class CodeAncestors(Ancestors):
    """The ancestors that ATC and ICD codes spell out, and those in any hierarchy files.

    Attributes:
        files: OBO, OWL or SKOS files, perhaps gzipped. A replaced term falls under its replacement.
    """

    name = "ancestors"

    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", tuple(Path(file).expanduser() for file in listed(self.files)))

    def lookup(self, codes: tuple[Code, ...]) -> dict[Code, list[Code]]:
        return _ancestors_in(load_hierarchy(self.files), codes)

    def source(self) -> str:
        return f"in {some_of(file.name for file in self.files)}" if self.files else "in ATC and ICD"


@lru_cache(maxsize=8)
def _ancestors_in(hierarchy: Hierarchy, codes: tuple[Code, ...]) -> dict[Code, list[Code]]:
    return hierarchy.ancestors(codes)


def _holders(graph: Graph, carriers: pd.DataFrame, own_codes: np.ndarray) -> pd.DataFrame:
    """Per observation, the node with its code; failing that its concept, its label or its value."""
    subjects, objects = graph.subjects[carriers["triple"]], graph.objects[carriers["triple"]]
    is_backward = graph.shared[subjects]
    held = np.where(is_backward, subjects, objects)
    preference = np.select(
        [held == own_codes[carriers["case"]], ~graph.is_literal[held], carriers["part"] == "concept"],
        [0, 1, 2],
        3,
    )
    ranked = carriers.assign(holder=np.where(is_backward, objects, subjects), preference=preference)
    return ranked.sort_values("preference", kind="stable").drop_duplicates("observation")


def _with_terms(graph: Graph, texts: Sequence[str]) -> Graph:
    distinct = sorted(set(texts))
    fresh = [text for text, number in zip(distinct, graph.numbers(distinct), strict=True) if number < 0]
    return replace(
        graph,
        terms=pa.concat_arrays([graph.terms, pa.array(fresh, pa.large_string())]),
        shared=np.r_[graph.shared, np.ones(len(fresh), dtype=bool)],
    )


def _with_links(graph: Graph, links: pd.DataFrame) -> Graph:
    """Each link follows the triple that it stands beside, and is in the same named graph."""
    links = links.sort_values("triple", kind="stable")
    beside = links["triple"].to_numpy()
    return replace(
        graph,
        subjects=np.insert(graph.subjects, beside + 1, links["holder"]),
        predicates=np.insert(graph.predicates, beside + 1, graph.numbers([FALLS_UNDER])[0]),
        objects=np.insert(graph.objects, beside + 1, links["ancestor"]),
        contexts=None
        if graph.contexts is None
        else np.insert(graph.contexts, beside + 1, graph.contexts[beside]),
    )
