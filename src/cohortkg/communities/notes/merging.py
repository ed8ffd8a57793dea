"""Merge the spellings of one disease, and nothing else.

Similar spelling is weak evidence in medicine: hypo- and hyperkalaemia, dysphagia and dysphasia, nephritic
and nephrotic are different conditions. So variants merge only if they differ in form (see `spelling`) or
by a typing error. Other close names are suggested in the table, for the user to decide.
Time and memory grow with the number of variants: no step compares all pairs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from cohortkg.communities.notes.spelling import tokens
from cohortkg.errors import InputError, import_extra

__all__ = ["merge_variants", "variant_of"]

MIN_TYPO_LETTERS, MAX_TYPO_LETTERS = 7, 45
# A spelling that is this common, both in all and beside the other spelling, is a word of its own.
ESTABLISHED_MENTIONS, ESTABLISHED_SHARE = 5, 0.25
SUGGESTED_SCORE = 85
SUGGESTION_NEIGHBOURS = 5


def variant_of(text: str) -> str:
    """A mention as the table lists it: on one line, and without the capitals of ordinary words.

    >>> variant_of("Chronic  Hepatitis B with COPD")
    'chronic hepatitis B with COPD'
    """
    return re.sub(r"\b[A-Z][a-z]+\b|\b[A-Z]{7,}\b", lambda word: word[0].lower(), " ".join(text.split()))


def merge_variants(
    mentions: pd.DataFrame, *, threshold: float = 85, merges: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Give each variant a disease, which is named by its commonest variant.

    Args:
        mentions: Columns `patient`, `variant` and `score` (the finder's confidence).
        threshold: The least RapidFuzz ratio between a misspelt word and the right one; 100 merges no typos.
        merges: The user's choice of disease for some variants; "" drops one. Their other spellings follow.

    Returns:
        A row per variant: `variant, disease`; `similarity` (RapidFuzz ratio of the two); `score` (mean),
        `mentions, patients`; `disease_mentions, disease_patients`; and `similar_to`, another disease
        with a close name, with its `similar_score`.
    """
    if not 0 <= threshold <= 100:
        raise InputError(f"threshold={threshold} should be from 0 to 100.")
    merges = merges or {}
    table = mentions.groupby("variant").agg(
        score=("score", "mean"), mentions=("patient", "size"), patients=("patient", "nunique")
    )
    table = table.reindex(sorted({*table.index, *merges}))
    table[["mentions", "patients"]] = table[["mentions", "patients"]].fillna(0).astype(int)
    counts = dict(zip(table.index.tolist(), table["mentions"].tolist(), strict=True))
    diseases = _diseases(counts, threshold, merges)
    table.insert(0, "disease", [diseases[variant] for variant in counts])
    table.insert(1, "similarity", _ratios(list(counts), table["disease"].tolist()))
    by_disease = mentions.groupby(mentions["variant"].map(diseases))["patient"]
    for column, totals in (
        ("disease_mentions", by_disease.size()),
        ("disease_patients", by_disease.nunique()),
    ):
        table[column] = table["disease"].map(totals).fillna(0).astype(int)
    table = table.join(_suggestions(sorted(set(diseases.values()) - {""})), on="disease")
    table = table.rename_axis("variant").reset_index().round({"score": 4})
    order = ["disease_patients", "disease", "mentions", "variant"]
    return table.sort_values(order, ascending=[False, True, False, True], ignore_index=True)


def _diseases(counts: Mapping[str, int], threshold: float, merges: Mapping[str, str]) -> dict[str, str]:
    words = {variant: [word for word in tokens(variant) if word not in (",", "the")] for variant in counts}
    frequency: Counter[str] = Counter()
    for variant, count in counts.items():
        for word in words[variant]:
            frequency[word] += count
    right = _typos(frequency, threshold)
    keys = {variant: _joined([right.get(word, word) for word in words[variant]]) for variant in counts}
    # A corrected variant names its group before any other does, and a misspelt one last.
    ranked = sorted(
        counts,
        key=lambda v: (v not in merges, -counts[v], any(word in right for word in words[v]), len(v), v),
    )
    names: dict[str, str] = {}
    for variant in ranked:
        names.setdefault(keys[variant], merges.get(variant, variant))
    chosen = {variant: merges.get(variant, names[keys[variant]]) for variant in ranked}
    # A user who types "Gout" means the table's "gout".
    cased: dict[str, str] = {}
    return {variant: cased.setdefault(name.casefold(), name) for variant, name in chosen.items()}


def _joined(words: list[str]) -> str:
    """Makes "post infectious" one word, but neither "a typical" nor "type 1 2"."""
    return re.sub(r"(?<=[a-z]{3}) (?=[a-z]{3})", "", " ".join(words))


def _typos(frequency: Counter[str], threshold: float) -> dict[str, str]:
    """Map each misspelt word to its commoner spelling."""
    ratio = import_extra("rapidfuzz.fuzz", "communities").ratio
    alternatives, longer = defaultdict(set), defaultdict(set)
    for word in frequency:
        for typo in _typos_of(word):
            if typo in frequency and ratio(word, typo) >= threshold:
                alternatives[word].add(typo)
                alternatives[typo].add(word)
                if len(typo) < len(word) and _undoubled(typo) != _undoubled(word):
                    longer[typo].add(word)
    right: dict[str, str] = {}
    accepted: set[str] = set()
    # "uretral" could be ureteral or urethral, and must not join the two.
    for word in sorted(
        (w for w in alternatives if len(longer[w]) < 2), key=lambda w: (-frequency[w], -len(w), w)
    ):
        commoner = list(alternatives[word] & accepted)
        if len(commoner) == 1 and (
            frequency[word] < max(ESTABLISHED_MENTIONS, ESTABLISHED_SHARE * frequency[commoner[0]])
        ):
            right[word] = commoner[0]
        else:
            accepted.add(word)
    return right


def _typos_of(word: str) -> Iterator[str]:
    """Two letters swapped, or one left out; never one replaced, nor at the start, where prefixes are."""
    if MIN_TYPO_LETTERS <= len(word) <= MAX_TYPO_LETTERS and word.isalpha():
        for i in range(2, len(word) - 1):
            if word[i] != word[i + 1]:
                yield word[:i] + word[i + 1] + word[i] + word[i + 2 :]
            if i > 2 or word[i] == word[i - 1]:
                yield word[:i] + word[i + 1 :]


def _undoubled(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)


def _ratios(first: list[str], second: list[str]) -> np.ndarray:
    rapidfuzz = import_extra("rapidfuzz", "communities")
    scores = rapidfuzz.process.cpdist(first, second, scorer=rapidfuzz.fuzz.ratio, processor=str.casefold)
    return scores.astype(float).round(1)


def _suggestions(names: list[str]) -> pd.DataFrame:
    """Each name's closest among its neighbours in the alphabet, read from the front and from the back."""
    best, score = np.zeros(len(names), dtype=int), np.zeros(len(names))
    texts = np.array(names, dtype=object)
    for step in (1, -1):
        order = np.array(sorted(range(len(names)), key=lambda i: names[i].casefold()[::step]), dtype=int)
        for offset in range(1, min(SUGGESTION_NEIGHBOURS + 1, len(names))):
            left, right = order[:-offset], order[offset:]
            ratios = _ratios(texts[left].tolist(), texts[right].tolist())
            for own, other in ((left, right), (right, left)):
                better = ratios > score[own]
                best[own[better]], score[own[better]] = other[better], ratios[better]
    suggested = pd.DataFrame(
        {"similar_to": texts[best], "similar_score": score}, index=pd.Index(names, dtype=str)
    )
    return suggested[score >= SUGGESTED_SCORE]
