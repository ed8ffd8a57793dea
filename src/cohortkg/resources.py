"""Where the data that ships with the package lives."""

from pathlib import Path
from typing import Literal

__all__ = ["data_folder"]


def data_folder(name: Literal["conf", "schemas", "shapes", "templates"]) -> Path:
    """A shipped folder: inside the package when installed from a wheel, at the top of a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parents[1] / name
