import builtins
import runpy
import sys

import xgboost

from cohortkg.models import boosting


def test_on_macos_torch_is_imported_before_xgboost(monkeypatch):
    imported, load = [], builtins.__import__
    content = xgboost.train({}, xgboost.DMatrix([[0.0]], [0]), 1).save_raw("json")

    def record(name, *arguments):
        imported.append(name)
        return None if name == "torch" else load(name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(builtins, "__import__", record)
        runpy.run_path(boosting.__file__)["read_booster"](content)
    assert imported.index("torch") < imported.index("xgboost")
