"""The shipped models by name, as `conf/model/` lists them."""

import pkgutil
from dataclasses import fields

import yaml

from cohortkg.arguments import typed_arguments
from cohortkg.errors import InputError
from cohortkg.models.interface import Model
from cohortkg.resources import data_folder

__all__ = ["as_model", "default_model", "shipped_models"]


def as_model(given: object) -> Model:
    """A shipped model's name, a model, or a scikit-learn estimator."""
    if isinstance(given, str):
        return default_model(given)
    if isinstance(given, Model):
        # A dataclass takes any value, and a misspelt choice would pass for another.
        settings = {field.name: getattr(given, field.name) for field in fields(given) if field.init}
        typed_arguments(type(given), settings, f"{given.name}.")
        return given
    if not isinstance(given, type) and hasattr(given, "fit") and hasattr(given, "get_params"):
        from cohortkg.models.estimators import Estimator

        return Estimator(estimator=given)
    raise InputError(
        f"{given!r} is not a model. Give a name such as 'rgcn', an instance such as RGCN(), or an "
        "instance of a scikit-learn estimator."
    )


def shipped_models() -> list[str]:
    return sorted(path.stem for path in (data_folder("conf") / "model").glob("*.yaml"))


def default_model(name: str) -> Model:
    if name not in shipped_models():
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(shipped_models())}.")
    config = yaml.safe_load((data_folder("conf") / "model" / f"{name}.yaml").read_bytes())
    return pkgutil.resolve_name(config["_target_"])()
