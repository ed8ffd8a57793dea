"""Find the keys of a composed config that nothing would read, and fill in those that it leaves out."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from cohortkg.cli.signatures import Signature, signature_of
from cohortkg.errors import InputError, some_of

__all__ = ["DECLARED_IN_CODE", "all_keys", "fill_defaults", "section_signature", "unknown_keys"]

# The files of these sections name a class, whose fields are the settings and hold their defaults.
DECLARED_IN_CODE = ("model", "ontology", "folds")


def section_signature(config: DictConfig, name: str) -> Signature | None:
    """What the `_target_` of a section accepts; None if it has none."""
    section = dict(_items(config)).get(name)
    if not isinstance(section, DictConfig):
        return None
    target = "cohortkg.template.load_template" if name == "schema" else section.get("_target_")
    return signature_of(str(target)) if target else None


def fill_defaults(config: DictConfig, packaged: Mapping[str, Any]) -> None:
    """Add the defaults that the code declares, and put back those that `~key` removed."""
    _restore(config, packaged)
    for name in DECLARED_IN_CODE:
        if signature := section_signature(config, name):
            linked = {"device": "${device}"} if "device" in signature.names and "device" in config else {}
            _restore(config[name], signature.defaults | linked)


def unknown_keys(config: DictConfig, packaged: Mapping[str, Any], groups: Collection[str]) -> Iterator[str]:
    """The dotted keys that neither the command's packaged config nor a `_target_` has."""
    for name, value in _items(config):
        if name not in packaged and name not in groups:
            yield name
        elif signature := section_signature(config, name):
            known = {"_target_", *signature.names}
            yield from (f"{name}.{key}" for key in value if key not in known and not signature.takes_any)
        else:
            yield from _beyond(value, packaged.get(name), name)


def all_keys(config: DictConfig, prefix: str = "") -> Iterator[str]:
    for name, value in _items(config):
        yield f"{prefix}{name}"
        if isinstance(value, DictConfig):
            yield from all_keys(value, f"{prefix}{name}.")


def _beyond(value: Any, known: Any, key: str) -> Iterator[str]:
    # A packaged `{}`, such as `cutoffs`, is there for the user's own keys.
    if isinstance(value, DictConfig) and known != {}:
        for name, inner in _items(value):
            if isinstance(known, dict) and name in known:
                yield from _beyond(inner, known[name], f"{key}.{name}")
            else:
                yield f"{key}.{name}"


def _restore(config: DictConfig, defaults: Mapping[str, Any]) -> None:
    present = set(config)
    for name, default in defaults.items():
        if name not in present:
            OmegaConf.update(config, name, default, force_add=True)
        elif isinstance(default, dict) and default:
            if not isinstance(config.get(name), DictConfig):
                # Hydra lets `folds=5` take the place of all the settings under `folds`.
                names = signature_of(default["_target_"]).names if "_target_" in default else default
                raise InputError(
                    f"{name} is a group of settings. Give {some_of(f'{name}.{key}=' for key in names)}."
                )
            _restore(config[name], default)


def _items(config: DictConfig) -> list[tuple[str, Any]]:
    return [(str(name), value) for name, value in config.items_ex(resolve=False) if name != "hydra"]
