"""Start a template folder of the user's own."""

import logging
from pathlib import Path

import yaml

from cohortkg.errors import InputError
from cohortkg.resources import data_folder
from cohortkg.storage import write_text
from cohortkg.template.loading import DEFAULT_TEMPLATE, MANIFEST, PATTERNS, shipped_templates

__all__ = ["scaffold"]

log = logging.getLogger(__name__)


def scaffold(folder: Path, like: str | None = None) -> list[Path]:
    """Write a small working template, or a copy of the shipped one that `like` names."""
    shipped = shipped_templates()
    if folder.resolve().name == DEFAULT_TEMPLATE:
        raise InputError(f"{DEFAULT_TEMPLATE} is the name of the default template. Choose another.")
    if like is not None and like not in shipped:
        raise InputError(f"like={like} is not one of {', '.join(shipped)}.")
    if folder.is_file() or any((folder / name).exists() for name in (MANIFEST, PATTERNS)):
        raise InputError(f"{folder} is already there, and may hold your edits. Choose another name.")
    source = Path(__file__).with_name("starter") if like is None else data_folder("templates") / like
    texts = {name: (source / name).read_text(encoding="utf-8") for name in (MANIFEST, PATTERNS)}
    if like is not None:
        # The shapes and the claim of conformance are about the original, which the copy will leave behind.
        settings = yaml.safe_load(texts[MANIFEST]) | {"description": f"Adapted from {like}."}
        kept = {key: value for key, value in settings.items() if key not in ("shapes", "verified")}
        texts[MANIFEST] = yaml.safe_dump(kept, sort_keys=False)
    for name, text in texts.items():
        write_text(folder / name, text, overwrite=True, shared=True)
    if folder.name in shipped:
        log.warning(
            f"A shipped template is also called {folder.name}. Beside your folder, the name means yours."
        )
    return [folder / name for name in texts]
