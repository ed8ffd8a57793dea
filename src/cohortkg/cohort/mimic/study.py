"""What to take from MIMIC-IV. `conf/cohort/mimic.yaml` holds the usual choices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

import yaml
from pydantic import ConfigDict, TypeAdapter

from cohortkg.cohort.features import Code, Feature, Group
from cohortkg.errors import InputError
from cohortkg.resources import data_folder

__all__ = ["Measurement", "Treatment", "icd_prefixes", "packaged"]

Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Measurement:
    """A quantity, pooled from items of `chartevents` and `labevents`.

    Attributes:
        fahrenheit_items: Chart items in Fahrenheit, converted to Celsius.
        above: With `below` and `at_most`, the values that are kept. The rest are counted as errors.
        untestable: The text of chart rows whose number means "could not be tested". They give an event,
            `NAME_untestable`, in place of a value.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    label: str = ""
    group: Group = "other"
    unit: str | None = None
    code: str | None = None
    chart_items: tuple[int, ...] = ()
    fahrenheit_items: tuple[int, ...] = ()
    lab_items: tuple[int, ...] = ()
    above: float | None = None
    below: float | None = None
    at_most: float | None = None
    untestable: str | None = None

    def features(self, name: str) -> list[Feature]:
        if not (self.chart_items or self.fahrenheit_items or self.lab_items):
            raise InputError(f"The measurement {name!r} needs chart_items, fahrenheit_items or lab_items.")
        quantity = Feature(name, "quantity", self.group, self.label, self.unit, _code(self.code))
        flag = Feature(f"{name}_untestable", "event", label=f"{quantity.label}, untestable")
        return [quantity, flag] if self.untestable else [quantity]


@dataclass(frozen=True)
class Treatment:
    """An event: the first time that any of its sources shows the treatment.

    Attributes:
        drugs: Whole words of drug names in `emar` and `prescriptions`, in any case.
        icd_procedures: Starts of billed codes, such as `ICD9:0221` or `ICD10:009630Z`.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    label: str = ""
    group: Literal["drug", "procedure"] = "procedure"
    code: str | None = None
    drugs: tuple[str, ...] = ()
    input_items: tuple[int, ...] = ()
    procedure_items: tuple[int, ...] = ()
    output_items: tuple[int, ...] = ()
    icd_procedures: tuple[str, ...] = ()

    def features(self, name: str) -> list[Feature]:
        if not (
            self.drugs or self.input_items or self.procedure_items or self.output_items or self.icd_procedures
        ):
            raise InputError(
                f"The treatment {name!r} needs drugs, input_items, procedure_items, output_items "
                "or icd_procedures."
            )
        return [Feature(name, "event", self.group, self.label, code=_code(self.code))]


def icd_prefixes(codes: Sequence[str]) -> list[str]:
    """Starts of codes as `VERSION:code`, without dots, as MIMIC-IV stores them.

    >>> icd_prefixes(["ICD9:022", "icd-10-cm:s06.6*"])
    ['9:022', '10:S066']
    """
    prefixes = []
    for code in codes:
        found = re.fullmatch(
            r"ICD-?(9|10)(?:-?CM|-?PCS)?:([A-Z0-9]+)\*?", code.upper().replace(".", "").strip()
        )
        if not found:
            raise InputError(f"The ICD code {code!r} needs its version: write ICD9:430 or ICD10:I60.")
        prefixes.append(f"{found[1]}:{found[2]}")
    return prefixes


def packaged(given: Setting | None, key: str, annotation: Any) -> Setting:
    """The given setting or, for None, that of the shipped `mimic` config."""
    if given is not None:
        return given
    return TypeAdapter(annotation).validate_python(_shipped_config()[key])


@cache
def _shipped_config() -> dict[str, Any]:
    return yaml.safe_load((data_folder("conf") / "cohort" / "mimic.yaml").read_text(encoding="utf-8"))


def _code(text: str | None) -> Code | None:
    return None if text is None else Code.parse(text)
