"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import webencodings

from cohortkg.errors import InputError
from cohortkg.files.grid import Grid

__all__ = ["read_delimited"]

MAX_CELL_CHARACTERS = 10_000_000
# The comma is last, so that it loses a tie: it may be a decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])')


def read_delimited(
    content: bytes, path: Path, *, encoding: str, separator: str | None, prefix: str
) -> tuple[Grid, str]:
    """The rows, and the separator between their fields."""
    text = _decoded(content, encoding, path, prefix)
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], separator or hint[1]
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator) or _likeliest_separator(text)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{prefix}separator={separator!r} should be one character, or the word tab.")
    # The limit belongs to the whole process, so it is put back.
    former_limit = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        return Grid.collect(_rows(text, separator, path), path), separator
    finally:
        csv.field_size_limit(former_limit)


def _decoded(content: bytes, encoding: str, path: Path, prefix: str) -> str:
    """A byte-order mark overrides `encoding`."""
    remedy = (
        f"Save it as UTF-8, or name its encoding, such as {prefix}encoding=cp1252 for a Western Windows file."
    )
    try:
        text, _ = webencodings.decode(
            content, webencodings.Encoding(encoding, codecs.lookup(encoding)), "strict"
        )
    except LookupError as error:
        raise InputError(f"{prefix}encoding={encoding} is not an encoding that Python knows.") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the text is not in the encoding {error.encoding}. {remedy}"
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path}, line {line} has a zero byte, which text in the encoding {encoding} does not. Remove "
            f"it, unless the file is UTF-16. {remedy}"
        )
    return text


def _rows(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    done = 0
    try:
        for row in _reader(text, separator, strict=True):
            yield row
            done += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {done + 1}: a quoted cell does not end at a separator ({error}). "
            'Close the quote, remove what follows it, and write a quote inside a cell as "".'
        ) from error


def _reader(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _likeliest_separator(text: str) -> str:
    """The one that splits most of the first rows into equally many fields.

    Of 38 ways to save two tables, DuckDB's sniffer gets 4 wrong. `csv.Sniffer` fails on a title, a short row
    and decimal commas. CleverCSV gets them all right, but takes 0.9 s to our 0.04 s on 2,000 columns.
    """

    def agreement(separator: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            rows = _reader(text[:_SAMPLE_CHARACTERS], separator, strict=False)
            widths.update(islice((len(row) for row in rows if any(row)), _SAMPLE_ROWS))
        return max((count / widths.total() for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) >= 0.5 else ","
