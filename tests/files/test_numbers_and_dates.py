from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg.errors import InputError
from cohortkg.files import Cells
from cohortkg.files.column import Column
from cohortkg.files.dates import day_comes_first, read_moments
from cohortkg.files.decimals import DecimalMarks


def column(texts, separator=",", beside=""):
    columns = {
        "x": pa.array(texts, pa.large_string()),
        "y": pa.array([beside] * len(texts), pa.large_string()),
    }
    return Column.of(Cells(columns, np.arange(len(texts)) + 2, Path("t.csv"), separator), "x")


def numbers(texts, mark=None, **options):
    cells = column(texts, **options)
    return DecimalMarks(mark).read(cells, np.ones(len(cells.texts), bool))[cells.codes].tolist()


def moments(texts):
    cells = column(texts)
    read = read_moments(cells, np.ones(len(cells.texts), bool), day_first=day_comes_first([cells]))
    return [
        datetime.fromtimestamp(ms / 1000, UTC).replace(tzinfo=None) for ms in read.milliseconds[cells.codes]
    ]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_numbers_have_the_bits_that_python_gives_them(values):
    assert numbers([repr(value) for value in values]) == values
    assert numbers([repr(value).replace(".", ",") for value in values], mark=",") == values


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (["1,5", "1,234", "+2"], {}, [1.5, 1.234, 2]),
        (["1,234.5", "1,234"], {}, [1234.5, 1234]),
        (["1.234,5", "1\u202f234,5", "−0,5"], {}, [1234.5, 1234.5, -0.5]),
        (["7.459"], {}, [7.459]),
        (["7,459"], {"separator": ";", "beside": "0,5"}, [7.459]),
        (["7.459"], {"separator": ";", "beside": "0.5"}, [7.459]),
        (["7.459"], {"mark": ","}, [7459]),
    ],
)
def test_decimal_marks(texts, options, expected):
    assert numbers(texts, **options) == expected


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["12", "1,234"], {}, "row 3.*three decimals or a thousands separator"),
        (["1.234"], {"separator": ";"}, "thousands separator"),
        (["1.234"], {"separator": ";", "beside": "0,5"}, "thousands separator"),
        (["1.5", "2.5", "3,5"], {}, "row 4.*not a number with a decimal point"),
    ],
)
def test_doubtful_numbers_are_refused(texts, options, message):
    with pytest.raises(InputError, match=message):
        numbers(texts, **options)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %B %Y %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%b %d, %Y %H:%M",
    ],
)
def test_date_spellings(spelling):
    expected = [datetime(2024, 2, 1, 0, 5), datetime(2024, 2, 29, 12, 30), datetime(2023, 12, 3, 23, 59)]
    assert moments([moment.strftime(spelling) for moment in expected]) == expected


def test_offsets_give_instants():
    texts = ["2024-03-31T01:30Z", "2024-03-31 03:30+02", "2024-03-31T07:00+0530", "2024-03-30T22:00-03:30"]
    assert moments(texts) == [datetime(2024, 3, 31, 1, 30)] * 4


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024"], "day or the month first"),
        (["13/02/2024", "02/13/2024"], "row 2.*day first.*row 3"),
        (["2024-02-30"], "not a date"),
        (["2024-02-01 25:00"], "not a date"),
        (["2024-02-01 10:00Z", "2024-02-01 10:00"], "row 3.*no time zone"),
    ],
)
def test_doubtful_dates_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        moments(texts)
