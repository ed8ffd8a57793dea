"""Find the keys of a composed config that nothing would read, and fill in those that it leaves out."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from cohortkg.cli.signatures import Signature, signature_of
from cohortkg.errors import InputError, some_of

__all__ = ["DECLARED_IN_CODE", "dotted", "fill_defaults", "job_keys", "section_signature", "unknown_keys"]

# The files of these sections name a class, whose fields are the settings and hold their defaults.
DECLARED_IN_CODE = ("model", "ontology", "folds")


def dotted(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key of a config or a dictionary, sections included, with its unresolved value.

    >>> dict(dotted({"a": {"b": 1}}))
    {'a': {'b': 1}, 'a.b': 1}
    """
    plain: Any = node if isinstance(node, dict) else OmegaConf.to_container(node)
    for name, value in plain.items():
        yield f"{prefix}{name}", value
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{name}.")


def job_keys(config: DictConfig) -> list[str]:
    return [key for key, _ in dotted(config) if key.partition(".")[0] != "hydra"]


def section_signature(config: DictConfig, name: str) -> Signature | None:
    """What the `_target_` of a section accepts; None if it has none."""
    section = dict(config.items_ex(resolve=False)).get(name)
    if not isinstance(section, DictConfig):
        return None
    target = "cohortkg.template.load_template" if name == "schema" else section.get("_target_")
    return signature_of(str(target)) if target else None


def fill_defaults(
    config: DictConfig, packaged: Mapping[str, Any], choices: Callable[[str], Collection[str]]
) -> None:
    """Add the defaults that the code declares, and put back those that `~key` removed."""
    _restore(config, packaged)
    for name in DECLARED_IN_CODE:
        if signature := section_signature(config, name):
            with open_dict(section := config[name]):
                # `model.rgcn.patience=7` is for `model=rgcn` alone.
                addressed = {c: section.pop(c) for c in choices(name) if OmegaConf.is_dict(section.get(c))}
                section.merge_with(addressed.get(config.hydra.runtime.choices.get(name), {}))
            linked = {"device": "${device}"} if "device" in signature.names and "device" in config else {}
            _restore(section, signature.defaults | linked)


def unknown_keys(config: DictConfig, packaged: dict[str, Any], groups: Collection[str]) -> list[str]:
    """The dotted keys that neither the command's packaged config nor a `_target_` has."""
    known = dict(dotted(packaged)) | dict.fromkeys(groups)
    for name in map(str, config):
        if name in known and (signature := section_signature(config, name)):
            names = config[name] if signature.takes_any else ["_target_", *signature.names]
            known |= {f"{name}.{key}": {} for key in names}
    # A `{}`, such as `cutoffs`, may hold any key. Of an unknown section, only the section is named.
    parents = {key: key.rpartition(".")[0] for key in job_keys(config) if key not in known}
    return [key for key, parent in parents.items() if not parent or known.get(parent, {}) != {}]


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
