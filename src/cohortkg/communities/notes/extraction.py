"""From notes to the edges that they support."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from cohortkg.communities.notes.context import statuses
from cohortkg.communities.notes.mentions import Finder
from cohortkg.communities.notes.merging import merge_variants, variant_of
from cohortkg.communities.notes.records import Notes
from cohortkg.errors import InputError
from cohortkg.progress import track

__all__ = ["Extraction", "extract"]


@dataclass(frozen=True, eq=False)
class Extraction:
    """What was found in some notes.

    Attributes:
        mentions: All of them: `patient, note` (a row of `Notes.table`), `start, end, variant, score, status,
            excerpt, disease`. `disease` is empty where the mention makes no edge.
        merges: The table of `merge_variants`, over the mentions that count.
        cleaning: How many notes and mentions were cleaned in each stated way.
    """

    mentions: pd.DataFrame
    merges: pd.DataFrame
    cleaning: Mapping[str, int]

    @property
    def edges(self) -> pd.DataFrame:
        linked = self.mentions.loc[self.mentions["disease"] != "", ["patient", "disease"]]
        return linked.drop_duplicates(ignore_index=True)


def extract(
    notes: Notes,
    finder: Finder,
    *,
    context: bool = True,
    threshold: float = 85,
    corrections: Mapping[str, str] | None = None,
) -> Extraction:
    """Find, judge and merge mentions.

    Args:
        context: Whether negated, hypothetical and family mentions are set aside. The cues are English.
        threshold, corrections: See `merge_variants`.
    """
    rows, named = [], {}
    texts = notes.table["note"].tolist()
    found = track(finder.find(texts), "Notes", total=len(texts))
    for number, (patient, note, mentions) in enumerate(
        zip(notes.table["patient"], texts, found, strict=True)
    ):
        mentions = [m for m in mentions if any(map(str.isalnum, note[m.start : m.end]))]
        judged = statuses(note, mentions) if context else ["affirmed"] * len(mentions)
        for (start, end, score, name), status in zip(mentions, judged, strict=True):
            variant = variant_of(note[start:end])
            excerpt = " ".join(note[max(0, start - 50) : end + 30].split())
            rows.append((patient, number, start, end, variant, score, status, excerpt))
            if name and status == "affirmed":
                named[variant] = name
    columns = ["patient", "note", "start", "end", "variant", "score", "status", "excerpt"]
    table = pd.DataFrame(rows, columns=columns)
    counted = table["status"] == "affirmed"
    if not counted.any():
        raise InputError(
            f"The {len(texts):,} notes have {len(table):,} mentions, and none that makes an edge. "
            "Check that columns= names the text, and that the terms or the model suit it."
        )
    merges = merge_variants(table[counted], threshold=threshold, corrections={**named, **(corrections or {})})
    table["disease"] = table["variant"].map(merges.set_index("variant")["disease"]).where(counted, "")
    counts = {
        f"{status} mentions, which make no edge": int(count)
        for status, count in table.loc[~counted, "status"].value_counts().sort_index().items()
    }
    if dropped := int((counted & (table["disease"] == "")).sum()):
        counts["mentions that the table of merges drops"] = dropped
    return Extraction(table, merges, {**notes.cleaning, **counts})
