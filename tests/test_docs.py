"""Every command and program in the manual is run, page by page, unless its block says what it needs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# This suite is `make test`, so make only shows what it would do.
PRELUDE = f"set -euo pipefail; make() {{ command make --dry-run -C '{CHECKOUT}' \"$@\"; }}\n"


def run_page(text, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if file := re.match(r"(?:# @.*\n)?# file: (\S+)\n", block):
            (folder / file[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / file[1]).write_text(block)
        elif language in ("bash", "python") and not block.startswith("# Needs "):
            program = ["bash", "-c", PRELUDE + block] if language == "bash" else [sys.executable, "-c", block]
            done = subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{block}\n{done.stderr}"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[] if page.stem == "README" else pytest.mark.slow)
        for page in PAGES
        if re.search("```(bash|python)", page.read_text())
    ],
)
def test_the_examples_run(page, tmp_path):
    run_page(page.read_text(), tmp_path)


@pytest.mark.parametrize("command", ["cohortkg bench", "make nothing"])
def test_a_wrong_example_would_fail(command, tmp_path):
    with pytest.raises(AssertionError):
        run_page(f"```bash\n{command}\ntrue\n```", tmp_path)


def test_links_lead_somewhere():
    for page in [*PAGES, *CHECKOUT.glob("experiments/*/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
                assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], (
                    anchor
                )


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
