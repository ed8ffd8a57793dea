"""English phrases that put a mention in doubt. They add to negspaCy's clinical set, which only negates."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

__all__ = ["END", "MENTION", "RELATIVES", "Rule", "Status", "rules"]

Status = Literal["affirmed", "negated", "hypothetical", "family"]

# Stand-ins for any mention and for the end of a sentence, which a cue may include.
MENTION, END = "xmentionx", "xendx"


class Rule(NamedTuple):
    """A cue gives `status` to the mentions on one side of it, as far as one of `ends`.

    Attributes:
        before: Cues that come before their mentions.
        after: Cues that come after them.
        harmless: Phrases within which a cue does not count.
    """

    status: Status
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    harmless: Sequence[str] = ()
    ends: Sequence[str] = ()


def _phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split("|")]


def _pairs(firsts: str, seconds: str) -> list[str]:
    return [f"{first} {second}" for first in _phrases(firsts) for second in _phrases(seconds)]


RELATIVES = """mother|father|mom|mum|dad|parent|parents|sister|sisters|brother|brothers|sibling|siblings|son|
    sons|daughter|daughters|grandmother|grandfather|grandparent|grandparents|aunt|uncle|cousin|niece|nephew|
    relatives|degree relative|family member|family members|wife|husband|spouse|partner""".replace(
    "\n    ", ""
)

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
        sleep|sleeping|exclude|excluded|be excluded|been excluded|be ruled out""",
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
        rule her out|not exclude|risk of|risk for|risk factors for|to prevent|prevention of|suggestive of|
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
    *_pairs("not be|not been|not|to be|should be|must be", "excluded|ruled out"),
    *_pairs(MENTION, "versus|vs|vs.|prophylaxis|screening|vaccine|vaccination|risk"),
    *_pairs("suspected|possible|unlikely", f",|{END}"),
    *_phrases("is unlikely|less likely"),
]
# A relative alone is no cue: in a child's notes, the parents worry, measure and report.
_ILL_RELATIVES = _pairs(
    RELATIVES,
    f"""had|has|have|with|who|died|passed|suffered|suffers|developed|diagnosed|was diagnosed|were diagnosed|
    was treated|is treated|is being treated|both|also had|also has|'s|:|,|(|{MENTION}|
    is {MENTION}|was {MENTION}""",
)
_WITNESSES = [
    *_pairs(RELATIVES, "has noticed|have noticed|has noted|have noted|have observed|has observed|who report"),
    *_pairs("by|by his|by her|by the|per|per his|per her|to his|to her|with his|with her", RELATIVES),
]


def rules(stock: Mapping[str, list[str]]) -> list[Rule]:
    """The rules, strongest first, given negspaCy's term set."""
    harmless = [*stock["pseudo_negations"], *_STILL_THERE]
    # A cue after a mention speaks of the nearest phrase only: "cough, pneumonia unlikely".
    near = [*stock["termination"], *_NEW_STATEMENT, ",", "and", "with"]
    return [
        Rule(
            "negated",
            before=[
                *(cue for cue in stock["preceding_negations"] if cue not in _NOT_NEGATIONS),
                *_phrases("deny|neither|nor|w/o|absent|rather than|instead of|excludes"),
            ],
            harmless=[*harmless, *_NOT_THERE, *_pairs(": no|denied|absent|ruled out", ",")],
            ends=[*stock["termination"], *_NEW_STATEMENT],
        ),
        Rule(
            "negated",
            after=[
                *_NOT_THERE,
                *_pairs("absent|denied|negative|ruled out|: no|: none", f",|{END}"),
                f"{MENTION} free",
            ],
            harmless=harmless,
            ends=near,
        ),
        Rule(
            "family",
            before=[*_ILL_RELATIVES, *_pairs("family|maternal|paternal", "history|hx"), "fhx"],
            harmless=_WITNESSES,
            ends=_phrases("he|she|patient|personal history|presents|but"),
        ),
        Rule(
            "family",
            after=[
                *_pairs("in|in a|in an|in both|in two|in his|in her|in their|(", RELATIVES),
                *_pairs("in a|in his|in her|in their", "maternal|paternal|family|first degree"),
                *_phrases("in the family|in the mother|in the father"),
            ],
            ends=[end for end in near if end != "and"],
        ),
        Rule(
            "hypothetical",
            before=_MAYBE,
            harmless=["as if", *_pairs("is|are|was|were", "possible|suspected")],
            ends=[
                *stock["termination"],
                *_NEW_TOPIC,
                *_pairs(",|and", f"he|she|known|{_TELLS}"),
                "history of",
            ],
        ),
        Rule("hypothetical", after=_MAYBE_AFTER, ends=near),
    ]
