"""Answer a repeated `benchmark` at once, as `make` does, if no file that it depends on has changed.

Even with every fold stored, loading the libraries, reading the cohort and drawing the report take many
seconds. This shortcut decides nothing about results: in any doubt the command runs, and finds them by key.
"""

import io
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from cohortkg.cli.config import Invocation, input_files
from cohortkg.cli.quoting import key_of
from cohortkg.cli.sweeping import Settings
from cohortkg.resources import data_folder
from cohortkg.storage import digest, write_text

__all__ = ["LastOutput"]

_NAME = ".last-output.json"
_MOST_FILES = 50_000
# Some file systems keep times in steps of two seconds.
_CLOCK_STEP_NS = 2 * 10**9


class LastOutput:
    """What a folder's last command printed, with the state of its inputs, the code and the folder."""

    def __init__(self, invocation: Invocation) -> None:
        given = [text.partition("=")[2] for text in invocation.overrides if key_of(text) == "out"]
        self._out = os.path.expanduser((given or [invocation.composer.packaged["out"]])[-1])  # noqa: PTH111
        self._invocation, self._path = invocation, Path(self._out, "private", _NAME)
        self._started = time.time_ns() - _CLOCK_STEP_NS

    def replay(self) -> str | None:
        """The output, if this is the same command and nothing has changed since."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path.read_bytes())
            if stored["key"] == self._key(_states(stored["inputs"])):
                return str(stored["output"])
        return None

    @contextmanager
    def recording(self, jobs: list[Settings]) -> Iterator[None]:
        """Keep what the block prints."""
        output = _Copying(sys.stdout)
        with redirect_stdout(output):
            yield
        if not self._depends_on_files_alone(jobs):
            return
        names = set(input_files([job | {"out": None} for job in jobs])) - {""}
        inputs = sorted(map(os.path.expanduser, names))
        with suppress(OSError):
            states = _states(inputs)
            # A file that changed after the command began may have been read as it was before.
            if len(states) < _MOST_FILES and all(changed < self._started for *_, changed in states):
                stored = {"key": self._key(states), "inputs": inputs, "output": output.copy.getvalue()}
                write_text(self._path, json.dumps(stored), overwrite=True)

    def _depends_on_files_alone(self, jobs: list[Settings]) -> bool:
        """Configs, code and templates of the user's own can draw on anything, and so can interpolations."""
        shipped = {path.name for path in data_folder("templates").iterdir()} | {"as_is"}
        return (
            self._invocation.config_dir is None
            and not re.search(r"\$\{|\*|_target_", " ".join(self._invocation.overrides))
            and all(Path(job["out"]).expanduser() == Path(self._out) for job in jobs)
            and all(job["schema"]["template"] in shipped for job in jobs)
            # Neurovasc's `table` names a file by its place beside another.
            and not any(job["cohort"].get("table") for job in jobs)
        )

    def _key(self, inputs: list[tuple[str, int, int, int]]) -> str:
        shipped = [
            data_folder("conf"),
            data_folder("schemas"),
            data_folder("shapes"),
            data_folder("templates"),
        ]
        code = [Path(__file__).parents[1], *shipped]
        # Installing or removing a library changes the folder that holds it.
        libraries = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
        return digest(
            [self._invocation.overrides, self._invocation.config_dir, self._invocation.config_name],
            [Path.cwd(), sys.stdout.isatty(), shutil.get_terminal_size().columns],
            [folder.stat().st_ctime_ns for folder in libraries if folder.exists()],
            inputs,
            list(_walk([*map(str, code), self._out])),
        )


def _states(names: Iterable[str]) -> list[tuple[str, int, int, int]]:
    return list(islice(_walk(names), _MOST_FILES))


def _walk(names: Iterable[str]) -> Iterator[tuple[str, int, int, int]]:
    """The name, inode, size and time of change of each file, and of each file in each folder."""
    # Unlike `Path`, these have an answer for a text that is too long to be a name.
    for name in filter(os.path.exists, names):
        if (path := Path(name)).is_dir():
            entries = (entry for entry in path.iterdir() if entry.name not in (_NAME, "__pycache__"))
            yield from _walk(sorted(map(str, entries)))
        else:
            state = path.stat()
            # On Windows, `st_ctime` is the time of creation.
            yield name, state.st_ino, state.st_size, max(state.st_ctime_ns, state.st_mtime_ns)


class _Copying:
    """A stream that also keeps what is written to it. It passes for a terminal if the stream is one."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self.copy = stream, io.StringIO()

    def write(self, text: str) -> int:
        self.copy.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
