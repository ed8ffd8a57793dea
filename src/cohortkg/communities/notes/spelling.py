"""Words, and the differences in spelling that never change which disease is meant."""

import re
import unicodedata
from functools import lru_cache

__all__ = ["TOKEN", "fold", "tokens"]

_DASHES = "\\-\u2010-\u2015\u2212"
TOKEN = re.compile(
    rf"""
    \w+(?:[\u0300-\u036f]+\w*)*(?:['’][sS]\b|(?<=[sS])['’](?=\s))?  # a word, with its accents and possessive
    | (?<=\w)[{_DASHES}](?![\w{_DASHES}])(?!\r?\n\w)  # a minus sign, as in "HER2-"
    | [^\w\s{_DASHES}]  # other punctuation; hyphens count as spaces
    """,
    re.VERBOSE,
)
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_NUMBERED = frozenset({"class", "grade", "stage", "type"})
_PLURALS = ((r"ies$", "y"), (r"(?<=..)(ch|sh|ss|x)es?$", r"\1"), (r"(?<![siu])s$", ""))
_BRITISH = ((r"[ao]e(?=.)", "e"), (r"(?<=...)our$", "or"))
# Shorter words are mostly abbreviations, in which every letter counts.
_MIN_FOLDED = 5


@lru_cache(maxsize=2**17)
def fold(token: str) -> str:
    """A token without its case, accents, possessive, plural and British spelling.

    >>> [fold(word) for word in ["Crohn's", "Oedemas", "UTIs", "AIDS", "Ménière"]]
    ['crohn', 'edema', 'uti', 'aids', 'meniere']
    """
    if re.fullmatch(f"[{_DASHES}]", token):
        return "-"
    word = re.sub(r"(?<=\w)['’][sS]?$|(?<=[A-Z]{2})s$", "", token)
    word = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", word).casefold())
    if len(word) >= _MIN_FOLDED and word.isalpha():
        for pattern, replacement in _PLURALS + _BRITISH:
            word = re.sub(pattern, replacement, word)
    return word


def tokens(text: str) -> list[str]:
    """The folded tokens of a text, one for each match of `TOKEN`.

    >>> tokens("Type-II diabetes")
    ['type', '2', 'diabete']
    """
    folded = [fold(token) for token in TOKEN.findall(text)]
    for i in range(1, len(folded)):
        if folded[i - 1] in _NUMBERED:
            folded[i] = _NUMERALS.get(folded[i], folded[i])
    return folded
