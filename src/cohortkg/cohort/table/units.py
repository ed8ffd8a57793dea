"""Units as typed beside a number or in a column's name, and their UCUM spelling."""

import re
import unicodedata

__all__ = ["known_unit", "split_unit", "ucum"]

_SPELLINGS = {
    "%": "% percent",
    "a": "y yr yrs year years",
    "mo": "mo month months",
    "wk": "wk week weeks",
    "d": "d day days",
    "h": "h hr hrs hour hours",
    "min": "min mins minute minutes",
    "s": "s sec seconds",
    "ms": "ms",
    "kg": "kg kgs",
    "g": "g",
    "mg": "mg",
    "ug": "ug mcg",
    "[lb_av]": "lb lbs",
    "m": "m",
    "cm": "cm",
    "mm": "mm",
    "[in_i]": "in inch inches",
    "L": "l",
    "dL": "dl",
    "mL": "ml",
    "uL": "ul",
    "fL": "fl",
    "pg": "pg",
    "mmol": "mmol",
    "meq": "meq",
    "[IU]": "iu",
    "mm[Hg]": "mmhg",
    "kPa": "kpa",
    "Cel": "°c degc cel",
    "[degF]": "°f degf",
    "/min": "bpm",
    "{dollar}": "$",
    "{euro}": "€",
    "{pound}": "£",
}
_UCUM = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# A sign's UTF-8 bytes, as a spreadsheet shows them under Windows or macOS. No unit has such a sequence.
_GARBLED = {sign.encode().decode(codec): sign for sign in "µμ°²³×€£" for codec in ("cp1252", "mac_roman")}
# A garbled micro sign, as the cohort files of earlier releases spell it.
_GARBLED["Âu"] = "u"
_IS_GARBLED = re.compile("|".join(_GARBLED))
_AFTER_NAME = re.compile(r"(?P<name>.+?)\s*(?:[(\[](?P<bracketed>[^()\[\]]+)[)\]]|, (?P<last>\S\S+))")
_RATIO = re.compile(r"[\w^*%]*/(?:\d*[^\W\d_][\w.²/]*)")


def ucum(unit: str) -> str:
    """The UCUM spelling of the common units; any other stays as it is.

    >>> ucum("µmol/l"), ucum("mmHg"), ucum("mm[Hg]")
    ('umol/L', 'mm[Hg]', 'mm[Hg]')
    """
    plain = _repaired(unit).strip().replace("µ", "u").replace("μ", "u").replace("²", "2")
    # Letter case tells milli from mega, and the G/L of a blood count from g/L.
    return "/".join(
        part if part in ("G", "M", "mM") else _UCUM.get(part.lower(), part) for part in plain.split("/")
    )


def known_unit(suffix: str) -> str | None:
    """The unit that follows a number, unless it is something else, like the letter of stage `3d`."""
    text = suffix.strip()
    if len(text) == 1 and text.isalpha() and text == suffix:
        return None
    text = _repaired(text)
    plain = text.replace("µ", "u").replace("μ", "u").lower()
    below = plain.partition("/")[2].split("/")[0].lstrip("0123456789").rstrip("23²")
    return ucum(text) if plain in _UCUM or (_RATIO.fullmatch(text) and below in (*_UCUM, "mol")) else None


def split_unit(name: str) -> tuple[str, str | None]:
    """A column's name without the unit in its brackets or after its comma, and that unit.

    >>> split_unit("Creatinine (mg/dl)"), split_unit("Weight, kg"), split_unit("Smoker (yes/no)")
    (('Creatinine', 'mg/dL'), ('Weight', 'kg'), ('Smoker (yes/no)', None))
    """
    match = _AFTER_NAME.fullmatch(unicodedata.normalize("NFKC", _repaired(name)))
    unit = known_unit(" " + (match["bracketed"] or match["last"])) if match else None
    return (match["name"], unit) if match and unit else (name, None)


def _repaired(text: str) -> str:
    return _IS_GARBLED.sub(lambda garbled: _GARBLED[garbled[0]], text)
