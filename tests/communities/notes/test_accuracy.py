import runpy
from pathlib import Path


def test_the_accuracy_on_the_labelled_sentences():
    experiment = runpy.run_path(str(Path(__file__).parents[3] / "experiments/context/run.py"))
    mentions = experiment["judge"]()
    assert len(mentions) == 140
    assert (mentions["label"] == mentions["found"]).sum() >= 138
