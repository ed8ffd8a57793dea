"""A stored result is never taken for another model's."""

import importlib
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from cohortkg.errors import InputError
from cohortkg.models import TableModel, as_model
from cohortkg.sweep import keys
from cohortkg.sweep.keys import key_of

SOURCE = """
from dataclasses import dataclass
from cohortkg.models import TableModel
import helpers
from helpers import shift

SCALE = 1

@dataclass(frozen=True, kw_only=True)
class Mine(TableModel):
    rounds: int = 5
    depth = 2

    def fit(self, table, training):
        import late
        return [SCALE * shift(x) + 3 for x in table if x in {"a", "b", "c"}], helpers.OTHER
"""
FILES = {
    "mine.py": SOURCE,
    "helpers.py": "OTHER = 1\ndef shift(x):\n    return x + 1\n",
    "late.py": "A = 1\n",
}


@pytest.fixture
def key_after(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(old="", new=""):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for name, text in FILES.items():
            assert not old or any(old in text for text in FILES.values())
            (folder / name).write_text(text.replace(old, new))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            try:
                return key_of(importlib.import_module("mine").Mine())
            finally:
                for name in FILES:
                    sys.modules.pop(name.removesuffix(".py"), None)

    return key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 3", "+ 4"),
        ("+ 3", "- 3"),
        ("SCALE = 1", "SCALE = 2"),
        ("depth = 2", "depth = 3"),
        ("x + 1", "x + 2"),
        ("OTHER = 1", "OTHER = 2"),
        ("A = 1", "A = 2"),
    ],
)
def test_a_change_to_a_users_code_changes_the_key(old, new, key_after):
    assert key_after() == key_after("SCALE = 1", "# A comment.\nSCALE = 1") != key_after(old, new)


def test_a_class_without_a_file_has_the_same_key_in_every_process():
    program = SOURCE.replace(
        "import helpers\nfrom helpers import shift", "import math as helpers\nshift = abs"
    )
    program += "from cohortkg.sweep.keys import key_of\nprint(key_of(Mine()))"
    found = {
        subprocess.check_output([sys.executable, "-c", f"import os; os.urandom({n})\n{program}"])
        for n in (1, 2)
    }
    assert len(found) == 1


class Plain(TableModel):
    def __init__(self, setting):
        object.__setattr__(self, "setting", setting)

    def fit(self, table, training):
        return self.setting


@dataclass(frozen=True, kw_only=True)
class Weighted(Plain):
    setting: object


def differing_in_the_middle(value):
    return np.insert(np.zeros(5000), 2500, value)


@pytest.mark.parametrize(
    "make",
    [
        Plain,
        lambda value: Weighted(setting=differing_in_the_middle(value)),
        lambda value: Weighted(setting={"weights": [np.float32(value)]}),
        lambda value: Weighted(setting=lambda x: x + value),
        lambda value: as_model(DecisionTreeClassifier(max_depth=value)),
        lambda value: as_model(
            make_pipeline(FunctionTransformer(lambda x: x * value), DecisionTreeClassifier())
        ),
    ],
)
def test_every_kind_of_setting_counts_by_its_content(make):
    assert key_of(make(1)) == key_of(make(1)) != key_of(make(2))


def test_a_setting_without_content_is_refused():
    with pytest.raises(InputError, match="depends on a lock"):
        key_of(Plain(threading.Lock()))


def test_another_version_of_a_library_changes_the_key(monkeypatch):
    before, version = key_of(1), keys.version
    monkeypatch.setattr(keys, "_environment", keys._environment.__wrapped__)
    assert key_of(1) == before
    monkeypatch.setattr(keys, "version", lambda name: "99" if name == "scikit-learn" else version(name))
    assert key_of(1) != before


def test_an_edit_of_the_shipped_shapes_changes_the_key(monkeypatch, tmp_path):
    monkeypatch.setattr(keys, "_environment", keys._environment.__wrapped__)
    monkeypatch.setattr(keys, "data_folder", lambda name: tmp_path)
    before = key_of(1)
    (tmp_path / "leakage.ttl").write_text("[] a <urn:shape> .")
    assert key_of(1) != before
