"""Cues with gaps in them, which negspaCy's fixed phrases cannot express.

Each is rewritten into a fixed phrase or a placeholder of `cues`: "was also negative for" becomes "no".
"""

import re

from cohortkg.communities.notes.cues import CLAUSE, END, MENTION, OF_RELATIVE, marker

__all__ = ["RELATIVE", "normalise", "rewrite"]

_KIN = (
    "(?:grand|step)?(?:mother|father|parent|son|daughter)s?|moms?|mums?|dads?|grand(?:ma|pa|child|children)|"
    "(?:step)?(?:sister|brother|sibling)s?|aunts?|uncles?|cousins?|nieces?|nephews?|"
    "relatives|degree relative|family members?|wife|husband|spouse|partner|[mp]g[mf]|"
    # A child or a twin may be the patient, unless it is somebody's.
    r"(?:his|her|their|whose) (?:\w+ )?(?:child|children|twin|kids|relative)"
)
_QUALIFIER = "maternal|paternal|great|half|older|elder|younger|twin|biological|first|second|identical|late"
RELATIVE = rf"(?:(?:{_QUALIFIER})[ -]){{0,3}}(?:{_KIN})"

_WORD = rf"(?!{MENTION})\w+"
_WHOSE = (
    r"(?:(?:a|an|the|his|her|their|both|one|two|three|four|several|many|multiple|all|of|patient's) ){0,4}"
)
_BE = "is|are|was|were|been|remains?|remained|came back"
_EXCLUDE, _EXCLUDED = "exclude|rule (?:him |her |it )?out", "excluded|ruled out"
_UNABLE = "not|cannot|unable|impossible|difficult|hard|insufficient|inadequate|fails?|failed"
_HEDGE = r"(?:(?:\w+ly|be|been|yet|possible|able|enough|sufficient|to) ){0,4}"

# What a relative does who tells of the patient's illness, or looks after the patient.
_WITNESS = (
    r"(?:report|note|notice|observe|state|say|tell|think|feel|believe|describe|measure|call|bring|worr|concern"
    r"|den[iy]|give|mention|recall|witness|confirm|request|ask)(?:e?s|e?d|ied|ies|ing|y)?|said|told|thought"
    r"|felt|brought|gave|given|saw|seen|found(?! to)|took|taken|tried|bedside|present"
    r"|giving|noting|noticing|treating|using"
)
_ILL = (
    "had|has|have|having|with|who|died|dead|deceased|passed|suffer(?:s|ed|ing)?|developed|diagnosed|treated"
    "|affected|history|hx|carries|takes|survived|positive for"
)
_PATIENT = "he|she|him|patient|pt|child|baby|infant|boy|girl"
_GAP = rf"(?:(?!(?:{_WITNESS}|{_PATIENT})\b){_WORD}\W{{1,3}}){{0,10}}?"
# After these words a relative is company or origin, and the sentence goes on about the patient.
_COMPANY = (
    r"by|per|from|visiting|visited|(?<!exposure )(?<!exposed )to|(?<!contact )with"
    r"|(?<!significant )(?<!notable )(?<!positive )(?<!remarkable )for"
    r"|(?<!history )(?<!both )(?<!one )(?<!two )(?<!three )(?<!all )(?<!several )of"
)
_ARRIVES = (
    r"came|comes|attends|attended|arrives|arrived|went to|woke|awoke|collapsed|admitted|readmitted|referred"
    r"|brought|transferred|hospitali[sz]ed|consulted|sought|complaining|complained|suffers|found to have"
    r"|(?:is|was|being) (?:seen (?:today|for|with)|evaluated)|diagnosed with|here (?:for|with)"
)
_NEGATED_VERB = (
    r"(?:not|never|nor|or|without|denies|denied|no longer) "
    r"(?:(?:\w+ly|been|being|ever|yet|having) ){0,3}"
)
_NO_FINDING = (
    r"(?:(?:significant|relevant|notable|known|prior|previous|past|other|medical|surgical|drug|any|iv|oral"
    r"|intravenous) ){0,4}(?:history|pmh|allergies|illness(?:es)?|comorbidities|contrast|comparison|children)"
)
_SEEK_HELP = (
    "call|phone|ring|contact|notify|page|return(?! visit)|come back|seek|report|go to|attend|watch|look out"
    "|inform|tell"
)
_HISTORY = "(?:h/o|hx of|history of)"
_ADVICE = r"^\W*|\b(?:please|to|should|will|must|may|can|and|or) |: "

_MAYBE_BEFORE, _MAYBE_AFTER = marker("hypothetical", "before"), marker("hypothetical", "after")

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # The hyphen of "-ve" has become a space.
        (r"\+ ?ve\b", " positive"),
        (r"(?<![\w'])ve\b", "negative"),
        # In "no history of X, history of Y", the second history is a statement of its own.
        (rf"(\bno {_HISTORY} [^,]*, )(?={_HISTORY})", rf"\1{CLAUSE} "),
        # The "was negative" of "the scan was negative for X" speaks of what follows.
        (
            rf"\b(?:(?:{_BE}) (?:\w+ly |also |otherwise )?)?"
            r"(?:neg|negative|(?<!not )(?<!be )ruled out) for\b",
            "no",
        ),
        # So does the "not found" of "was not found to have X".
        (r"\bnot (?:(?:found|noted|seen|observed) to (?:have|be)|present with)\b", "not have"),
        # What cannot be excluded is possible, and not negated.
        (rf"\b(?:{_UNABLE}) {_HEDGE}(?:{_EXCLUDE})(?= ?(?:[,)]|{END}))", _MAYBE_AFTER),
        (rf"\b(?:{_UNABLE}) {_HEDGE}(?:{_EXCLUDE})\b", _MAYBE_BEFORE),
        (rf"\b(?:{_UNABLE}) {_HEDGE}(?:{_EXCLUDED})\b", _MAYBE_AFTER),
        (
            r"\b(?:not (?:\w+ly |yet )?(?:clear|certain|sure|known)|unclear|unsure) (?:if|whether)\b",
            "whether",
        ),
        # Advice: "call us for any X", "should X occur".
        (
            rf"(?:{_ADVICE})(?:{_SEEK_HELP}) (?:{_WORD} ){{0,6}}?"
            r"(?:(?:for|with) (?:any|new|worsening)|any)\b",
            " if",
        ),
        (rf"\bshould (?=(?:any |new )*{MENTION})", "if "),
        # In "no past history" the cue is used up, and a verb of arrival starts a clause of its own.
        (rf"\b(?:no|without) {_NO_FINDING}\b(?! ?(?:of|for|or|nor|and|to|suggest\w*|consistent|[,:/]))", ""),
        (rf"\b({_NEGATED_VERB})?({_ARRIVES})\b", lambda m: m[0] if m[1] else f"{CLAUSE} {m[0]}"),
        # A relative named after the mention: "X in a maternal aunt", "X (father)".
        (rf"\b(?:in|on|among) {_WHOSE}{RELATIVE}\b|\(\s?{RELATIVE}\b", f" {OF_RELATIVE} "),
        (rf"(?<={MENTION})\s?:? {RELATIVE}(?= ?(?:,|{END}))", f" {OF_RELATIVE}"),
        (r"\b(?:in|on) (?:the|his|her|their) (?:family|[mp]aternal side)\b", OF_RELATIVE),
        # A relative named before it counts only as the subject of a verb of illness.
        (
            rf"\b(?:{_COMPANY}) {_WHOSE}(?:(?!{_ILL})[a-z]+(?<!{MENTION}) )?{RELATIVE}\b(?! who (?:has|had))",
            "",
        ),
        (
            rf"\b{RELATIVE}(?:'s? ?(?={MENTION})| ?[:(]| (?:is |was )?(?={MENTION})"
            rf"|(?:'s)?\W{{1,3}}{_GAP}(?:{_ILL})\b(?! (?:\w+ly |been |also )?(?:{_WITNESS})\b))",
            lambda m: f" {marker('family', 'before')} {_negations(m[0])} ",
        ),
    )
]


def normalise(text: str) -> str:
    """Lower case, without contractions, hyphens or extra spaces, of which spaCy would make tokens."""
    text = text.lower().replace("’", "'").replace("can't", "cannot").replace("n't", " not")
    return re.sub(r"[\s\-\u2010-\u2015]+", " ", text).strip()


def rewrite(sentence: str) -> str:
    """Rewrite a normalised sentence that ends in `END`. Its mentions stay, in their order.

    >>> rewrite(f"we cannot definitely rule out {MENTION} {END}")
    'we xhypotheticalbeforex xmentionx xendx'
    """
    for pattern, replacement in _REWRITES:
        sentence = pattern.sub(replacement, sentence)
    return " ".join(sentence.split())


def _negations(text: str) -> str:
    return " ".join(re.findall(r"\b(?:no|not|never)\b", text))
