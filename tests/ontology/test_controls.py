import runpy
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).resolve().parents[2] / "experiments"


@pytest.mark.parametrize("name", ["time", "ontology"])
def test_the_stored_table_follows_from_the_stored_folds(name):
    table = runpy.run_path(str(EXPERIMENTS / "controls.py"))["table"]
    assert table(EXPERIMENTS / name) == (EXPERIMENTS / name / "table.md").read_text(encoding="utf-8")
