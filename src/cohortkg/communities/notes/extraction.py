"""From notes to the edges that they support."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from cohortkg.communities.notes.context import Cue, statuses
from cohortkg.communities.notes.corpus import Notes
from cohortkg.communities.notes.corrections import Correction
from cohortkg.communities.notes.mentions import MentionFinder
from cohortkg.communities.notes.merging import merge_variants, variant_of
from cohortkg.errors import InputError, some_of
from cohortkg.progress import track
from cohortkg.storage import digest

__all__ = ["Extraction", "extract"]

_COLUMNS = ["mention", "patient", "section", "start", "end", "variant", "score", "status", "excerpt"]


@dataclass(frozen=True, eq=False)
class Extraction:
    """What was found in some notes.

    Attributes:
        mentions: A row for each: `mention` (an identifier that lasts as long as the note's text), `patient`,
            `section`, `start`, `end`, `variant`, `score`, `status` as the cues read it, `excerpt`, the
            user's `correction` of that status, and `disease`, which is empty if the mention makes no edge.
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
    finder: MentionFinder,
    *,
    context: bool = True,
    cues: Sequence[Cue] = (),
    corrections: Mapping[str, Correction] | None = None,
    threshold: float = 85,
    merges: Mapping[str, str] | None = None,
) -> Extraction:
    """Find mentions, read their status, and merge the variants of those that are affirmed.

    Args:
        context: Whether negated, hypothetical and family mentions are set aside. The cues are English.
        cues: The user's own, which add to the built-in ones.
        corrections: The right status of some mentions, by their identifier.
        threshold, merges: See `merge_variants`.
    """
    table = _mentions(notes, finder, context=context, cues=cues)
    corrections = corrections or {}
    if unknown := sorted(set(corrections).difference(table["mention"])):
        raise InputError(
            f"There are corrections for {some_of(unknown)}, which are not among this run's mentions: the "
            "note, the terms or the model has changed. Remove those rows."
        )
    table["correction"] = [corrections.get(mention, "") for mention in table["mention"]]
    status = table["correction"].where(table["correction"] != "", table["status"])
    counted = status == "affirmed"
    if not counted.any():
        raise InputError(
            f"The {len(notes.table):,} notes have {len(table):,} mentions, and none that makes an edge. "
            "Check that columns= names the text, and that the terms or the model suit it."
        )
    named = table[counted & (table["name"] != "")]
    names = dict(zip(named["variant"], named["name"], strict=True))
    merged = merge_variants(table[counted], threshold=threshold, merges={**names, **(merges or {})})
    table["disease"] = table["variant"].map(merged.set_index("variant")["disease"]).where(counted, "")
    counts = {
        **{
            f"{what} mentions, which make no edge": n
            for what, n in sorted(status[~counted].value_counts().items())
        },
        "mentions with a corrected status": len(corrections),
        "mentions that the table of merges drops": (counted & (table["disease"] == "")).sum(),
    }
    cleaning = {**notes.cleaning, **{what: int(count) for what, count in counts.items() if count}}
    return Extraction(table.drop(columns="name"), merged, cleaning)


def _mentions(notes: Notes, finder: MentionFinder, *, context: bool, cues: Sequence[Cue]) -> pd.DataFrame:
    rows = []
    found = track(finder.find(notes.table["note"].tolist()), "Notes", total=len(notes.table))
    for (patient, note, section, about_family), candidates in zip(
        notes.table.itertuples(index=False), found, strict=True
    ):
        mentions = [m for m in candidates if any(map(str.isalnum, note[m.start : m.end]))]
        read = statuses(note, mentions, cues) if context else ["affirmed"] * len(mentions)
        note_key = digest(patient, note, section)[:12]
        for (start, end, score, name), status in zip(mentions, read, strict=True):
            if context and about_family and status == "affirmed":
                status = "family"
            variant = variant_of(note[start:end])
            excerpt = " ".join(note[max(0, start - 50) : end + 30].split())
            # The letter in front keeps a spreadsheet from reading the identifier as a number.
            identifier = f"m{note_key}-{start}-{end}"
            rows.append((identifier, patient, section, start, end, variant, score, status, excerpt, name))
    return pd.DataFrame(rows, columns=[*_COLUMNS, "name"])
