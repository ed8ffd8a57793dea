"""Put the config files' comments back on composed settings, which is how `--help` explains them."""

import re
from collections.abc import Iterator, Mapping

__all__ = ["commented"]

_KEY = re.compile(r"( *)(\w+):(?: .*?)??(  # .*)?")


def commented(settings: str, sources: Mapping[str, str]) -> list[str]:
    r"""The lines of `settings`, with the comments above and beside the same keys in `sources`.

    Args:
        sources: The YAML of each file, by the key under which it was composed; "" for the top.

    >>> commented("model:\n  width: 16", {"model": "# Size.\nwidth: 32  # of a layer"})
    ['model:', '  # Size.', '  width: 16  # of a layer']
    """
    comments = {}
    for group, source in sources.items():
        above: list[str] = []
        for line, key, beside in _keyed(source):
            if key:
                comments[f"{group}.{key}".lstrip(".")] = above, beside
            above = [*above, line.strip()] if line.lstrip().startswith("# ") else []
    lines = []
    for line, key, _ in _keyed(settings):
        above, beside = comments.get(key, ([], ""))
        indent = line.removesuffix(line.lstrip())
        lines += [*(indent + comment for comment in above), line + beside]
    return lines


def _keyed(text: str) -> Iterator[tuple[str, str, str]]:
    """Each line, the dotted key that it sets and the comment beside that; "" for what it lacks."""
    parents: dict[int, str] = {}
    for line in text.splitlines():
        if match := _KEY.fullmatch(line):
            depth = len(match[1])
            parents = {at: name for at, name in parents.items() if at < depth} | {depth: match[2]}
            yield line, ".".join(parents.values()), match[3] or ""
        else:
            yield line, "", ""
