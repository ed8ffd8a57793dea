"""English phrases that put a mention in doubt. They add to negspaCy's clinical set, which only negates."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

__all__ = ["CLAUSE", "END", "MENTION", "OF_RELATIVE", "Direction", "Rule", "Status", "marker", "rules"]

Status = Literal["affirmed", "negated", "hypothetical", "family"]
Direction = Literal["before", "after"]


def marker(status: Status, direction: Direction) -> str:
    """A placeholder word that acts as a cue. It stands for a user's cue, or for a pattern that matched."""
    return f"x{status}{direction}x"


# Placeholder words for any mention, the end of a sentence, the start of a clause, and "in her mother".
MENTION, END, CLAUSE, OF_RELATIVE = "xmentionx", "xendx", "xclausex", marker("family", "after")


class Rule(NamedTuple):
    """A cue gives `status` to the mentions on one side of it. The terms are those of NegEx.

    Attributes:
        before: Cues that come before their mentions.
        after: Cues that come after them.
        pseudo: Phrases within which a cue does not count, such as "no change".
        terminators: Phrases that end the scope of a cue, such as "but".
    """

    status: Status
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    pseudo: Sequence[str] = ()
    terminators: Sequence[str] = ()


def _phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split("|")]


def _pairs(firsts: str, seconds: str) -> list[str]:
    return [f"{first} {second}" for first in _phrases(firsts) for second in _phrases(seconds)]


_TELLS = "reports|reported|notes|describes|endorses|complains|admits|presents|presented|developed"
_NEW_TOPIC = _phrases(
    """whereas|despite|other than|besides|positive for|presents|presenting with|presented with|admitted for|
    admitted with|given|because|due to|personal history"""
)
_NEW_STATEMENT = [
    *_NEW_TOPIC,
    *_phrases("only|admits to|now with|, with|and with|and a|and an|and now|and new|, and persistent"),
    *_pairs("and|,|who|he|she|patient|also|now|then", f"{_TELLS}|has|had"),
    *_pairs("and|,|he|she|patient", "is|was|does have"),
    *_pairs("he|she|patient", "remains|remained"),
    *_pairs("and|,", "he|she|the patient|shows|showed|show"),
    *_phrases(", the"),
    CLAUSE,
]
_NOT_THERE = [
    *_pairs("is|are|was|were|been", "absent|denied|excluded|negative|ruled out"),
    *_pairs("not", "present|seen|found|detected|identified|observed|noted"),
]
# These look like negations, but the condition is there.
_STILL_THERE = [
    *_pairs(
        "no|without|no significant|without significant|without any",
        "relief|improvement|resolution|response|change|worsening|reduction|decrease|control",
    ),
    *_pairs(
        "not|never",
        """relieve|relieved|improve|improved|improving|resolve|resolved|help|helped|respond|responded|
        responding|controlled|well controlled|treated|taking|take|compliant|adherent|tolerate|eat|eating|
        sleep|sleeping""",
    ),
    *_phrases(
        "cannot|could not|no doubt|no better|no longer able|without warning|without stopping|to be ruled out"
    ),
]
# negspaCy negates after these. Here they raise a possibility, or mean nothing.
_NOT_NEGATIONS = _phrases(
    """versus|doubt|evaluate for|rule out|rule him out|rule her out|rule patient out|rule the patient out|r/o|
    ro|declined|symptoms atypical|cannot|cant|couldnt"""
)
_MAYBE = [
    *_phrases(
        """if|in case of|possible|possibly|possibility of|probable|questionable|question of|suspected|suspect|
        suspicion for|suspicion of|suspicious for|differential|versus|vs|vs.|rule out|r/o|rule him out|
        rule her out|in the event of|risk of|risks of|risk for|risk factors for|
        to prevent|prevention of|suggestive of|
        suggests|suggesting|fear of|to exclude|whether|return for|return precautions|should he|should she|
        concern is for"""
    ),
    *_pairs("may|might|could", "have|be|represent|develop"),
    *_pairs("concern|concerns|concerned|concerning|worried|worry|worrisome", "for|about|that"),
    *_pairs(
        """evaluate|evaluated|evaluation|assess|workup|screen|screened|screening|test|tested|testing|monitor|
        monitored|watch|prophylaxis""",
        "for",
    ),
    *_pairs("vaccinated|vaccination|immunised|immunized|prophylaxis", "against"),
]
_MAYBE_AFTER = [
    *_pairs("is|are|was|were", "possible|suspected|considered"),
    *_pairs("to be|should be|must be", "excluded|ruled out"),
    *_pairs(MENTION, "versus|vs|vs.|prophylaxis|screening|vaccine|vaccination|risk"),
    *_pairs("suspected|possible|unlikely", f",|{END}"),
    *_phrases("is unlikely|less likely"),
]


def rules(stock: Mapping[str, list[str]]) -> list[Rule]:
    """The rules, strongest first, given negspaCy's term set."""
    pseudo = [*stock["pseudo_negations"], *_STILL_THERE]
    conjunctions = [*stock["termination"], marker("affirmed", "before")]
    # A cue after a mention speaks of the nearest phrase only: "cough, pneumonia unlikely".
    near = [*conjunctions, *_NEW_STATEMENT, ",", "and", "with"]
    return [
        Rule(
            "negated",
            before=[
                *(cue for cue in stock["preceding_negations"] if cue not in _NOT_NEGATIONS),
                *_phrases("deny|neither|nor|w/o|absent|rather than|instead of|excludes"),
                marker("negated", "before"),
            ],
            pseudo=[*pseudo, *_NOT_THERE, *_pairs("denied|absent|ruled out", ",")],
            terminators=[*conjunctions, *_NEW_STATEMENT],
        ),
        Rule(
            "negated",
            after=[
                *_NOT_THERE,
                *_pairs("absent|denied|negative|ruled out", f",|{END}"),
                f"{MENTION} free",
                marker("negated", "after"),
            ],
            pseudo=pseudo,
            terminators=near,
        ),
        Rule(
            "family",
            before=[
                *_pairs("family|family medical|maternal|paternal", "history|hx"),
                *_phrases("fhx|fh of"),
                marker("family", "before"),
            ],
            terminators=[
                *_phrases("he|she|patient|personal history|presents|presented|presenting|but"),
                marker("affirmed", "before"),
            ],
        ),
        Rule(
            "family",
            after=[OF_RELATIVE],
            terminators=[phrase for phrase in near if phrase != "and"],
        ),
        Rule(
            "hypothetical",
            before=[*_MAYBE, marker("hypothetical", "before")],
            pseudo=["as if", *_pairs("is|are|was|were", "possible|suspected")],
            terminators=[
                *conjunctions,
                *_NEW_TOPIC,
                *_pairs(",|and", f"he|she|known|{_TELLS}"),
                "history of",
            ],
        ),
        Rule("hypothetical", after=[*_MAYBE_AFTER, marker("hypothetical", "after")], terminators=near),
    ]
