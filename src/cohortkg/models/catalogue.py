"""The shipped models by name, as `conf/model/` lists them."""

import pkgutil

import yaml

from cohortkg.errors import InputError
from cohortkg.models.interface import Model
from cohortkg.resources import data_folder

__all__ = ["default_model", "shipped_models"]


def shipped_models() -> list[str]:
    return sorted(path.stem for path in (data_folder("conf") / "model").glob("*.yaml"))


def default_model(name: str) -> Model:
    if name not in shipped_models():
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(shipped_models())}.")
    config = yaml.safe_load((data_folder("conf") / "model" / f"{name}.yaml").read_bytes())
    return pkgutil.resolve_name(config["_target_"])()
