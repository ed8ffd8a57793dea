"""The package's layers, its public names, and what using it leaves behind."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cohortkg

PACKAGE = Path(cohortkg.__file__).parent
MANUAL = Path(__file__).resolve().parents[1] / "docs/architecture.md"


def documented_layers():
    """Each package's row in the manual's table."""
    table = MANUAL.read_text().split("| `src/cohortkg/` |")[1].split("\n\n")[0]
    rows = [line.split("|")[1] for line in table.splitlines()[2:]]
    return {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def imported_packages(source):
    """Also those imported inside a function, or only for type checking."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = (
                [f"{node.module}.{alias.name}" for alias in node.names]
                if isinstance(node, ast.ImportFrom)
                else []
            )
        yield from (name.split(".")[1] for name in names if name.startswith("cohortkg."))


def upward_imports(package, source, layers):
    return {name for name in imported_packages(source) if layers.get(name, len(layers)) > layers[package]}


def test_imports_run_down_the_table_in_the_manual():
    layers = documented_layers()
    files = {file: file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    assert set(layers) == {package for package in files.values() if not package.startswith("_")}
    found = {
        str(file.relative_to(PACKAGE)): names
        for file, package in files.items()
        if package in layers and (names := upward_imports(package, file.read_text(), layers))
    }
    assert found == {}
    assert upward_imports("cohort", "def late():\n    from cohortkg import report", layers) == {"report"}


def test_only_the_command_line_imports_hydra_and_nothing_internal_of_it():
    for file in PACKAGE.rglob("*.py"):
        for module in re.findall(r"(?m)^ *(?:from|import) ((?:hydra|omegaconf)\b\S*)", file.read_text()):
            assert file.is_relative_to(PACKAGE / "cli") and "._" not in module, (file, module)


def test_the_reference_has_every_public_name_with_its_real_parameters():
    rows = dict(re.findall(r"(?m)^\| `(\w+)(\(.*?\))?`", MANUAL.with_name("api.md").read_text()))
    assert sorted(rows) == dir(cohortkg)
    for name, shown in rows.items():
        parameters = inspect.signature(getattr(cohortkg, name)).parameters
        assert set(re.findall(r"\w+", shown)) <= set(parameters), name


@pytest.mark.parametrize("name", dir(cohortkg))
def test_every_listed_name_is_there_and_documented(name):
    assert not name.startswith("_")
    assert getattr(cohortkg, name).__doc__


GLOBAL_STATE = """
import importlib, logging, os, pkgutil, random, warnings
import matplotlib, numpy, pandas, sklearn, threadpoolctl, torch, xgboost

def state():
    return {
        "threads": torch.get_num_threads(),
        "pools": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "torch": torch.get_rng_state().tolist(),
        "numpy": numpy.random.get_state()[1].tolist(),
        "python": random.getstate(),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "sklearn": sklearn.get_config(),
        "logging": (logging.root.level, list(logging.root.handlers), logging.getLogger("cohortkg").level),
        "folder": os.getcwd(),
        "environment": dict(os.environ),
        "our filters": [f for f in warnings.filters if "sklearn" in str(f[3]) or "cohortkg" in str(f[3])],
    }

torch.set_num_threads(3)
before = state()
import cohortkg, cohortkg.models.geometric
dataset = cohortkg.generate_stays(60, codes_per_family=1)
from cohortkg.models.rgcn import RGCN, Bag
models, folds = [RGCN(steps=3), Bag(steps=3), "xgboost", "logreg"], cohortkg.Folds(n=2, only=(0,))
cohortkg.benchmark(dataset, schemas="sphn", models=models, folds=folds, importance=False, threads=2)
after = state()
# Libraries that were loaded meanwhile bring pools of their own.
after["pools"] = {library: after["pools"][library] for library in before["pools"]}
print([name for name in before if before[name] != after[name]])
"""


def test_importing_and_calling_it_changes_no_global_state(tmp_path):
    changed = subprocess.check_output([sys.executable, "-c", GLOBAL_STATE], cwd=tmp_path, text=True)
    assert changed.strip() == "[]"
