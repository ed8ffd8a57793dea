import os
import shutil
import site
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

# Set before the numerical libraries load: the test workers already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from cohortkg.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"


@pytest.fixture(scope="session", autouse=True)
def lay_out_figures():
    """Layout is most of a small report's cost, so only tests in a browser get it. Gives the real method."""
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    with pytest.MonkeyPatch.context() as patch:
        real = ConstrainedLayoutEngine.execute
        patch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)
        yield real


@pytest.fixture(scope="session")
def shared():
    """Other people's data and standards, which lie beside the checkout and are not ours to ship."""
    if not SHARED.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Install cohortkg in a new environment that borrows this one's other packages. Gives its executable."""

    def from_source(source):
        folder = tmp_path_factory.mktemp("environment")
        venv.create(folder, symlinks=True)
        # A path named in a .pth file has its own .pth files ignored, so the checkout stays out of sight.
        borrowed = next(folder.glob("lib/*/site-packages")) / "borrowed.pth"
        borrowed.write_text("\n".join(site.getsitepackages()))
        options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
        subprocess.run([folder / "bin/python", "-m", "pip", "install", *options, source], check=True)
        return folder / "bin/cohortkg"

    return from_source


@pytest.fixture(scope="session")
def installed(install, tmp_path_factory):
    """The `cohortkg` executable of a wheel built from this checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, CHECKOUT]
    subprocess.run(build, check=True, capture_output=True)
    return install(next(folder.glob("*.whl")))


@pytest.fixture
def double_precision():
    import torch

    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def verified(tmp_path):
    """A dataset's checked graph, as a graph model is handed it."""
    from cohortkg import Run, load_template
    from cohortkg.storage import OutputFolder
    from cohortkg.sweep.graphs import VerifiedGraph

    def source(dataset, model, schema="sphn", time="timestamps"):
        recipe = Run(model=model, schema=load_template(schema), time=time).recipe
        key = recipe.key(dataset.cohort, dataset.outcome)
        return VerifiedGraph(recipe, dataset.cohort, dataset.outcome, key, OutputFolder.open(tmp_path))

    return source


@pytest.fixture
def first_fold(verified):
    """Fit a graph model on a dataset's first fold. Gives the fit, and the test patients' data and labels."""
    from cohortkg.models import Training
    from cohortkg.tasks import Folds, Splits, task_of

    def fit(dataset, model, schema="sphn", time="timestamps", folds=4, seed=0):
        task, labels = task_of(dataset.outcome, None, None), dataset.outcome.labels
        split = Splits.create(Folds(n=folds), dataset, task)[0]
        data = model.prepare(verified(dataset, model, schema, time), seed)
        fitted = model.fit(data[split.development], Training.create(data, labels, split, task, seed))
        return fitted, data[split.test], labels[split.test]

    return fit


@pytest.fixture
def observed():
    """A dataset's observations as a set of (patient, feature, hours, value or level), less what is absent."""

    def rows_of(dataset):
        rows = dataset.cohort.to_frame().astype(object)
        return {tuple(cell for cell in row if cell == cell) for row in rows.itertuples(index=False)}

    return rows_of


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def page(lay_out_figures, monkeypatch):
    """A Chromium page. The test fails on a script error or a request to the network."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lay_out_figures)
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])
        opened = browser.new_page(viewport={"width": 1100, "height": 900})
        opened.on("pageerror", faults.append)
        opened.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        yield opened
        browser.close()
    assert not faults
