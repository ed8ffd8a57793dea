"""Whether a note says that the patient has what it mentions.

negspaCy's NegEx (Chapman et al. 2001) scopes the cues. As in ConText (Harkema et al. 2009), the same
algorithm runs again with cues for hypotheses and for relatives.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from cohortkg.communities.notes.cues import END, MENTION, RELATIVES, Status, rules
from cohortkg.communities.notes.mentions import Mention
from cohortkg.errors import import_extra

__all__ = ["statuses"]

# How far from a mention a cue can count, in characters. It keeps text without full stops cheap.
REACH = 400

_HEADING = r"[A-Z][A-Za-z\ /]{1,40}:"
_SENTENCE_END = re.compile(
    rf"""
    (?<!\b[Dd]r)(?<!\b[Mm]r)(?<!\b[Mm]rs)(?<!\bMs)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)[.!?]["')]?\s
    | \.(?=[A-Z][a-z])
    | ;
    | (?<!:)(?<!:\r)\n(?=[ \t\r]*(?:\n|[-*•]\s|\d+[.)]\s|[A-Z][a-z]|{_HEADING}))  # but not a wrapped line
    """,
    re.VERBOSE,
)
_FAMILY_SECTION = re.compile(
    rf"""
    \b(?i:family(?:\ medical)?\ (?:history|hx)|fhx?)\ ?:
    (?: [ \t\r]*\n\s*  # a list below the heading, as far as a blank line or another heading
        (?:(?![ \t]*(?!(?i:(?:[mp]aternal\ )?(?:{RELATIVES.replace(" ", "[ ]")}|{MENTION}))\ ?:){_HEADING})
           [ \t]*\S[^\n]*\n?)*
      | [^.\n]*
    )
    """,
    re.VERBOSE,
)


def statuses(note: str, mentions: Sequence[Mention]) -> list[Status]:
    """The status of each of a note's mentions, which are in order and do not overlap.

    >>> statuses("Denies fever but has a cough.", [Mention(7, 12), Mention(23, 28)])
    ['negated', 'affirmed']
    """
    masked, places = _masked(note, mentions)
    found = [status for pieces in _sentences(masked, places) for status in _classify(pieces)]
    for section in _FAMILY_SECTION.finditer(masked):
        for i in range(bisect_left(places, section.start()), bisect_left(places, section.end())):
            if found[i] == "affirmed":
                found[i] = "family"
    return found


def _masked(note: str, mentions: Sequence[Mention]) -> tuple[str, list[int]]:
    """Each mention as one word, so that the "without" of "migraine without aura" is no cue."""
    pieces, places, length, done = [], [], 0, 0
    for mention in mentions:
        before = note[done : mention.start]
        # A capital tells a new line from a wrapped one.
        pieces += [
            before,
            MENTION.capitalize() if note[mention.start : mention.start + 2].istitle() else MENTION,
        ]
        places.append(length + len(before))
        length, done = places[-1] + len(MENTION), mention.end
    return "".join([*pieces, note[done:]]), places


def _sentences(text: str, places: list[int]) -> Iterator[list[str]]:
    """For each sentence with a mention, the text before, between and after its mentions."""
    cuts = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    first = 0
    for start, end in pairwise(cuts):
        while first < len(places) and places[first] < end:
            last = bisect_left(places, min(end, places[first] + REACH))
            starts = [max(start, places[first] - REACH), *(at + len(MENTION) for at in places[first:last])]
            ends = [*places[first:last], min(end, places[last - 1] + REACH)]
            yield [text[a:b] for a, b in zip(starts, ends, strict=True)]
            first = last


def _classify(pieces: list[str]) -> list[Status]:
    nlp, matchers = _matchers()
    plain = [_plain(piece) for piece in pieces]
    plain[-1] = plain[-1].rstrip(" .!?;")
    text, starts = plain[0], []
    for piece in plain[1:]:
        starts.append(len(text) + bool(text))
        text = " ".join(filter(None, [text, MENTION, piece]))
    doc = nlp.make_doc(f"{text} {END}")
    for token in doc:
        token.is_sent_start = token.i == 0
    doc.spans["mentions"] = spans = [doc.char_span(at, at + len(MENTION), "mention") for at in starts]
    for _, matcher in matchers:
        matcher(doc)
    return [
        next((status for status, matcher in matchers if span._.get(matcher.extension_name)), "affirmed")
        for span in spans
    ]


def _plain(text: str) -> str:
    """Cues match token by token, and spaCy would make tokens of hyphens and extra spaces."""
    text = text.lower().replace("’", "'").replace("can't", "cannot").replace("n't", " not")
    return re.sub(r"[\s\-\u2010-\u2015]+", " ", text).strip()


@cache
def _matchers() -> tuple[Any, list[tuple[Status, Any]]]:
    nlp = import_extra("spacy", "communities").blank("en")
    negex = import_extra("negspacy.negation", "communities").Negex
    stock = import_extra("negspacy.termsets", "communities").termset("en_clinical").get_patterns()
    matchers = []
    for number, rule in enumerate(rules(stock)):
        phrases = {
            "preceding_negations": rule.before,
            "following_negations": rule.after,
            "pseudo_negations": rule.harmless,
            "termination": rule.ends,
        }
        name = f"cohortkg_{number}"
        matchers.append((rule.status, negex(nlp, name, phrases, extension_name=name, span_keys=["mentions"])))
    return nlp, matchers
