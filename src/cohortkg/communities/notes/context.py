"""Whether a note says that the patient has what it mentions.

negspaCy's NegEx (Chapman et al. 2001) scopes the cues. As in ConText (Harkema et al. 2009), the same
algorithm runs again with cues for hypotheses and for relatives.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cohortkg.communities.notes.cues import END, MENTION, Direction, Status, marker, rules
from cohortkg.communities.notes.mentions import Mention
from cohortkg.communities.notes.patterns import normalise, rewrite
from cohortkg.communities.notes.segments import about_relatives, read_forms, sentences
from cohortkg.errors import import_extra

__all__ = ["Cue", "statuses"]

# How far from a mention a cue can count, in characters. It keeps text without full stops cheap.
MAX_SCOPE = 400


class Cue(NamedTuple):
    """A phrase of the user's own, which takes precedence over any built-in cue within it.

    Attributes:
        status: What it makes of the mentions in its scope. "affirmed" ends the scope of earlier cues.
        direction: Whether the phrase comes before its mentions or after them.
    """

    phrase: str
    status: Status
    direction: Direction = "before"


def statuses(note: str, mentions: Sequence[Mention], cues: Sequence[Cue] = ()) -> list[Status]:
    """The status of each of a note's mentions, which are in order and do not overlap.

    >>> statuses("Denies fever but has a cough.", [Mention(7, 12), Mention(23, 28)])
    ['negated', 'affirmed']
    """
    if not mentions:
        return []
    masked, starts = _masked(note, mentions)
    text, denied = read_forms(masked)
    spans = sentences(text)
    found = [status for pieces in _contexts(text, spans, starts) for status in _classify(pieces, tuple(cues))]
    for start, end in about_relatives(text, spans):
        for i in range(bisect_left(starts, start), bisect_left(starts, end)):
            if found[i] == "affirmed":
                found[i] = "family"
    for start, end in denied:
        for i in range(bisect_left(starts, start), bisect_left(starts, end)):
            found[i] = "negated"
    return found


def _masked(note: str, mentions: Sequence[Mention]) -> tuple[str, list[int]]:
    """The note with each mention as one word, and where those words start.

    That way the "without" of "migraine without aura" is no cue.
    """
    pieces, starts, length, done = [], [], 0, 0
    for mention in mentions:
        before = note[done : mention.start]
        # A capital tells a new line from a wrapped one.
        is_capitalised = note[mention.start : mention.start + 2].istitle()
        pieces += [before, MENTION.capitalize() if is_capitalised else MENTION]
        starts.append(length + len(before))
        length, done = starts[-1] + len(MENTION), mention.end
    return "".join([*pieces, note[done:]]), starts


def _contexts(text: str, spans: list[tuple[int, int]], starts: list[int]) -> Iterator[list[str]]:
    """For each sentence with a mention, the text before, between and after its mentions."""
    first = 0
    for start, end in spans:
        while first < len(starts) and starts[first] < end:
            last = bisect_left(starts, min(end, starts[first] + MAX_SCOPE))
            lefts = [max(start, starts[first] - MAX_SCOPE), *(at + len(MENTION) for at in starts[first:last])]
            rights = [*starts[first:last], min(end, starts[last - 1] + MAX_SCOPE)]
            # In a sentence that is cut into several contexts, the others' mentions are ordinary words.
            yield [re.sub(f"(?i){MENTION}", "it", text[a:b]) for a, b in zip(lefts, rights, strict=True)]
            first = last


def _classify(pieces: list[str], cues: tuple[Cue, ...]) -> list[Status]:
    nlp, matchers = _matchers()
    sentence = f" {MENTION} ".join(map(normalise, pieces)).strip(" .!?;")
    if cues:
        pattern, markers = _cue_pattern(cues)
        sentence = pattern.sub(lambda match: f" {markers[match[0]]} ", sentence)
    doc = nlp.make_doc(rewrite(" ".join([*sentence.split(), END])))
    for token in doc:
        token.is_sent_start = token.i == 0
    doc.spans["mentions"] = spans = [doc[token.i : token.i + 1] for token in doc if token.text == MENTION]
    assert len(spans) == len(pieces) - 1
    for _, matcher in matchers:
        matcher(doc)
    return [
        next((status for status, matcher in matchers if span._.get(matcher.extension_name)), "affirmed")
        for span in spans
    ]


@lru_cache(maxsize=8)
def _cue_pattern(cues: tuple[Cue, ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the longest of the user's cues at each place, and the placeholder of each cue."""
    markers = {
        normalise(phrase): marker(status, "before" if status == "affirmed" else direction)
        for phrase, status, direction in cues
    }
    longest_first = sorted(markers, key=len, reverse=True)
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"), markers


@cache
def _matchers() -> tuple[Any, list[tuple[Status, Any]]]:
    nlp = import_extra("spacy", "communities").blank("en")

    class Negex(import_extra("negspacy.negation", "communities").Negex):  # type: ignore[misc]
        def process_negations(self, doc: Any) -> list[list[tuple[int, int, int]]]:
            """negspaCy 1.1 also drops the cue just after a pseudo-cue, as the "no" of "X denied, no Y"."""
            matches, key = self.matcher(doc), nlp.vocab.strings
            pseudo = {at for kind, start, end in matches if kind == key["pseudo"] for at in range(start, end)}
            return [
                [match for match in matches if match[0] == key[kind] and match[1] not in pseudo]
                for kind in ("Preceding", "Following", "Termination")
            ]

    stock = import_extra("negspacy.termsets", "communities").termset("en_clinical").get_patterns()
    matchers = []
    for number, rule in enumerate(rules(stock)):
        phrases = {
            "preceding_negations": rule.before,
            "following_negations": rule.after,
            "pseudo_negations": rule.pseudo,
            "termination": rule.terminators,
        }
        name = f"cohortkg_{number}"
        matchers.append((rule.status, Negex(nlp, name, phrases, extension_name=name, span_keys=["mentions"])))
    return nlp, matchers
