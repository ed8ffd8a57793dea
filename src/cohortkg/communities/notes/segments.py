"""The structure of a note: its sentences, the fields of its forms, and its family history section.

Every function takes a note in which each mention has been replaced by the one word `MENTION`.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from cohortkg.communities.notes.cues import MENTION
from cohortkg.communities.notes.patterns import RELATIVE

__all__ = ["about_relatives", "read_forms", "sentences"]

Span = tuple[int, int]

# The longest label of a form's field, and the shortest line that may have been wrapped, in characters.
MAX_LABEL, MIN_WRAPPED_LINE = 80, 60

_M = f"(?i:{MENTION})"
_HEADING = r"[A-Z][A-Za-z/]*(?:\ [A-Za-z/&]+){0,5}\ ?:"
_FAMILY_HEADING = r"(?i:fam(?:ily)?\.?(?:[\ /](?:and\ )?(?:medical|social))?\ (?:history|hx)|fm?hx?)"
# These are headings wherever they stand, even after a single space.
_SECTION = r"""(?i:indications?|diagnos[ie]s|impression|assessment|findings|plan|(?:chief\ )?complaint|hpi|pmh
    |(?:clinical|(?:past\ )?medical|social)\ history|reason\ for\ \w+)"""
_BOXES = r"\[[\ xX✓]?\]|[☐☑☒]"
_SENTENCE_END = re.compile(
    rf"""
    (?<!\b[Dd]r)(?<!\b[Mm]r)(?<!\b[Mm]rs)(?<!\bMs)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)[.!?]["')]?\s
    | \.(?=[A-Z][a-z])
    | ;
    | (?<!:)(?<!:\r)\n(?=[ \t\r]{{0,40}}(?:\n|[-*•]\s|\d+[.)]\s|[A-Z][a-z]|{_HEADING}))  # not a wrapped line
    | (?<![:\s])(?:\t|\ \ )[\ \t]*+(?={_HEADING})
    | (?<!\b(?i:family))(?<!\b(?i:and))\ (?=(?=[A-Z])(?:{_SECTION}|HISTORY)\ ?:)
    """,
    re.VERBOSE,
)

_SEPARATOR = r"(?:[:=?(\t]|\ [-–—])[\ \t]{0,40}"
_NO = r"(?i:no|none|nil|never|absent|negative|neg|denied|denies|false)|N"
_YES = r"(?i:yes|present|positive|pos|true)|Y"
_ANSWER = re.compile(
    rf"""
    (?:{_SEPARATOR}|(?<={_M})\ +(?=No\b|NO\b|Yes\b|YES\b|yes\b))(?:(?P<no>{_NO})|{_YES})\b
    # "Diabetes: no retinopathy" is no answer: after an answer comes the end of the field, or the next one.
    (?= [\ \t]*(?:[.,;)|\r\n]|$)
      | (?:\t|\ \ )[\ \t]*+(?:{_HEADING}|{_M}{_SEPARATOR})
      | [\ \t]+(?:\w+{_SEPARATOR}|{_M}\ +)(?:{_NO}|{_YES})\b(?!\ [a-z])
    )
    """,
    re.VERBOSE,
)
# The label runs back to the previous field or sentence, and takes in a list: "Fever, chills or sweats: no".
_LABEL = re.compile(rf"(?:{_M},\ )*[^\n.;,:?|]*\Z")
_TICKED_ANSWER = re.compile(
    rf":?[\ \t]{{0,40}}(?P<box>{_BOXES})\ ?(?P<first>yes|no)"
    rf"[\ \t]+(?P<other>{_BOXES})\ ?(?P<second>yes|no)\b",
    re.IGNORECASE,
)
_BOX_BEFORE_MENTION = re.compile(rf"(?P<box>{_BOXES})\ ?(?={_M})")

_OPENS_FAMILY_SECTION = re.compile(rf"\b{_FAMILY_HEADING}\ ?(?::|-\ )|^\s*{_FAMILY_HEADING}\s*$")
_OPENS_SECTION = re.compile(rf"\s*(?!(?i:{RELATIVE}|{MENTION})\ ?:)(?:{_HEADING}|[A-Z][A-Z\ /]{{3,40}}\r?\n)")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_ABOUT_PATIENT = re.compile(r"\W*(?:(?:the |this )?(?:patient|pt)\b(?!['’]s)|presents|today|on exam)", re.I)
_PRONOUN = re.compile(r"\W*(he|she|they)\b", re.I)
_NAMES_RELATIVE = re.compile(rf"\b{RELATIVE}\b", re.I)
# "Her father ... He ...": the pronoun cannot mean the patient.
_NOT_THE_PATIENT = {
    "he": re.compile(r"\W*her (?:\w+ )?(?:father|dad|brother|son|uncle|grandfather|husband)\b", re.I),
    "she": re.compile(r"\W*his (?:\w+ )?(?:mother|mom|mum|sister|daughter|aunt|grandmother|wife)\b", re.I),
}


def read_forms(text: str) -> tuple[str, list[Span]]:
    """Find the fields of forms, such as "Fever: no" and "[ ] cough".

    Returns:
        The text with a semicolon and spaces in place of each answer, so that an answer ends its sentence
        and is no cue for the next field; and the spans of the labels that were answered with no.
    """
    denied: list[Span] = []

    def ticked_answer(match: re.Match[str]) -> str:
        ticked = [match[word] for box, word in (("box", "first"), ("other", "second")) if _ticked(match[box])]
        # A question that was left blank affirms nothing.
        return f": {ticked[0] if ticked else 'no'};".ljust(len(match[0]))

    def box(match: re.Match[str]) -> str:
        if not _ticked(match["box"]):
            denied.append((match.end(), match.end() + 1))
        return ";".ljust(len(match[0]))

    text = _BOX_BEFORE_MENTION.sub(box, _TICKED_ANSWER.sub(ticked_answer, text))
    previous = 0

    def answer(match: re.Match[str]) -> str:
        nonlocal previous
        if _is_wrapped(text, match.end()):
            return match[0]
        if match["no"] and (
            label := _LABEL.search(text, max(previous, match.start() - MAX_LABEL), match.start())
        ):
            denied.append(label.span())
        previous = match.end()
        return ";".ljust(len(match[0]))

    return _ANSWER.sub(answer, text), denied


def _ticked(box: str) -> bool:
    return box not in ("[]", "[ ]", "☐")


def _is_wrapped(text: str, end: int) -> bool:
    """Whether a long line breaks here in mid-sentence, as in "... Lungs: no / wheezes or rales"."""
    is_long = end >= MIN_WRAPPED_LINE and "\n" not in text[end - MIN_WRAPPED_LINE : end]
    return is_long and bool(re.match(rf" *\r?\n(?![^\n.]{{1,40}}{_SEPARATOR})[a-z]", text[end : end + 60]))


def sentences(text: str) -> list[Span]:
    """Spans that no cue reaches out of: sentences, list items and the text under a heading."""
    return list(pairwise([0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]))


def about_relatives(text: str, spans: list[Span]) -> Iterator[Span]:
    """The sentences that speak of relatives although they may name none.

    A family history section lasts until a blank line, another heading or a sentence about the patient.
    """
    in_section, has_content, previous, previous_start = False, False, "", 0
    for start, end in spans:
        sentence = text[start:end]
        if not (content := sentence.lstrip()):
            continue
        gap = text[previous_start + len(previous.rstrip()) : end - len(content)]
        pronoun = _PRONOUN.match(sentence)
        if opening := _OPENS_FAMILY_SECTION.search(sentence):
            in_section, has_content = True, bool(sentence[opening.end() :].strip())
        elif in_section:
            in_section = not (
                (has_content and _BLANK_LINE.search(gap))
                or _OPENS_SECTION.match(sentence)
                or _ABOUT_PATIENT.match(sentence)
                or (pronoun and not _NAMES_RELATIVE.search(previous))
            )
            has_content = True
        antecedent = pronoun and _NOT_THE_PATIENT.get(pronoun[1].lower())
        if in_section or (antecedent and antecedent.match(previous)):
            yield start + (opening.start() if opening else 0), end
        previous, previous_start = sentence, start
