"""What can be chosen about a stratification. `conf/stratify.yaml` explains each setting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from cohortkg.checks import Checks
from cohortkg.errors import InputError
from cohortkg.stratify.methods import Method

__all__ = ["MissingnessSettings", "Settings"]

MAX_K = 50
# scikit-learn takes 32-bit seeds, and resamples count up from the first.
MAX_SEED = 2**31


@dataclass(frozen=True, kw_only=True)
class MissingnessSettings:
    rates: tuple[float, ...] = (0.2, 0.5)
    compare: tuple[Method, ...] = ("mixture", "spectral")
    driver: str | None = None
    patients: int = 2_000

    def __post_init__(self) -> None:
        if not all(0 < rate < 1 for rate in self.rates):
            raise InputError(
                "missingness.rates are shares between 0 and 1, as in 'missingness.rates=[0.2,0.5]'."
            )
        _within("missingness.patients", self.patients, 20)


@dataclass(frozen=True, kw_only=True)
class Settings:
    label: str | None = None
    held_out: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    method: Method = "mixture"
    k: int | Literal["auto"] = "auto"
    max_k: int = 10
    bins: int = 3
    cutoffs: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    seed: int = 0
    seeds: int = 5
    resamples: int = 20
    fdr: float = 0.01
    missingness: MissingnessSettings = field(default_factory=MissingnessSettings)
    checks: Checks = field(default_factory=Checks)

    def __post_init__(self) -> None:
        if self.k != "auto":
            _within("k", self.k, 2, MAX_K)
        _within("max_k", self.max_k, 2, MAX_K)
        _within("seed", self.seed, 0, MAX_SEED)
        _within("seeds", self.seeds, 2)
        _within("resamples", self.resamples, 2)
        if not 0 < self.fdr < 1:
            raise InputError(f"fdr={self.fdr} should lie between 0 and 1.")

    @property
    def compared(self) -> tuple[Method, ...]:
        """The methods of the missingness study, the chosen one first."""
        return tuple(
            dict.fromkeys([self.method, *(self.missingness.compare if self.missingness.rates else ())])
        )


def _within(key: str, value: int, lowest: int, highest: int | None = None) -> None:
    if value < lowest or (highest is not None and value > highest):
        allowed = f"at least {lowest}" if highest is None else f"from {lowest} to {highest:,}"
        raise InputError(f"{key}={value} should be {allowed}.")
