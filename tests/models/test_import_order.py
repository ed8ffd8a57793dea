import builtins
import runpy
import sys

from cohortkg.models import boosting


def test_on_macos_torch_is_imported_before_xgboost(monkeypatch):
    imported, load = [], builtins.__import__

    def record(name, *arguments):
        imported.append(name)
        return None if name == "torch" else load(name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(builtins, "__import__", record)
        runpy.run_path(boosting.__file__)
    assert imported.index("torch") < imported.index("xgboost")
