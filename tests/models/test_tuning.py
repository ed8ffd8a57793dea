from dataclasses import dataclass

import numpy as np
import pytest

import cohortkg
from cohortkg.errors import InputError
from cohortkg.models import Fitted, TableModel, Training, tabulate
from cohortkg.models.rgcn import RGCN
from cohortkg.tasks import Folds, Splits, task_of


@dataclass(frozen=True, kw_only=True)
class Constant(TableModel):
    """Predicts `first` for the first class, and reports `held_out` for its validation patients."""

    first: float
    held_out: float | None = None

    def fit(self, table, training):
        def constant(first, data):
            return np.tile([first, *[(1 - first) / 2] * 2], (len(data), 1))

        held_out = self.held_out and constant(self.held_out, training.validation)
        return Fitted(lambda data: constant(self.first, data), held_out=held_out)


def chosen(candidates, validation_class, test_class):
    dataset = cohortkg.generate_stays(90)
    task, table = task_of(dataset.outcome, None, None), tabulate(dataset.cohort)
    split = Splits.create(Folds(n=3), dataset, task)[0]
    labels = dataset.outcome.labels.copy()
    labels[split.validation], labels[split.test] = validation_class, test_class
    parts = (split.train, split.validation)
    training = Training(*(own for part in parts for own in (table[part], labels[part])), task, 0)
    return cohortkg.tuned(candidates).fit(table[split.development], training).chosen["first"]


def test_the_validation_patients_choose():
    candidates = [Constant(first=0.1), Constant(first=0.9)]
    assert [chosen(candidates, 0, 1), chosen(candidates, 1, 0)] == [0.9, 0.1]


def test_a_candidate_that_has_trained_on_them_is_judged_by_its_held_out_predictions():
    assert chosen([Constant(first=0.99, held_out=0.2), Constant(first=0.6)], 0, 0) == 0.6


@pytest.mark.parametrize("candidates", [[], ["logreg", "mlp"], [RGCN(layers=3), RGCN(layers=4)]])
def test_candidates_are_of_one_model_on_one_graph(candidates):
    with pytest.raises(InputError, match="candidates of one model"):
        cohortkg.tuned(candidates)


def test_a_swept_setting_becomes_one_run_that_scores_as_its_best_candidate_does(cli):
    common = "benchmark cohort.patients=330 folds.n=3 folds.only=[0] schema=meds model=rgcn threads=1"
    common += " model.steps=9 model.width=8 importance=false"
    for line in ("model.learning_rate=1e-9,0.03 tune=true out=tuned", "model.learning_rate=0.03 out=best"):
        done = cli(*common.split(), *line.split())
        assert done.status == 0, done.err
    tuned, best = cohortkg.load_results("tuned"), cohortkg.load_results("best")
    assert tuned.scores["score"].tolist() == best.scores["score"].tolist()
    assert "learning_rate 0.03" in (tuned.folder.report / "index.html").read_text()
    assert "nothing to pick among" in cli(*common.split(), "tune=true").err
