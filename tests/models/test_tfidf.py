import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from cohortkg.cohort import Cohort, Feature
from cohortkg.models import Training, tabulate
from cohortkg.models.tfidf import TfIdf, TfIdfEncoding
from cohortkg.tasks import Classification


def table_of(counts):
    patients, codes = (np.repeat(axis, counts[counts > 0]) for axis in np.nonzero(counts))
    ids, names = ([f"{n:03}" for n in range(size)] for size in counts.shape)
    rows = pd.DataFrame({"patient": np.take(ids, patients), "feature": np.take(names, codes)})
    return tabulate(Cohort.create(ids, [Feature(name, "event") for name in names], rows))


@pytest.mark.parametrize(("classes", "trained"), [("ab", [0, 1]), ("abc", [0, 1, 2]), ("abc", [0, 2])])
def test_without_dropout_it_is_scikit_learns_pipeline(classes, trained):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, *trained], 90)
    counts = rng.poisson(0.3 + (np.arange(9) % 3 == labels[:, None]))
    table, task = table_of(counts), Classification(outcome="disease", classes=tuple(classes))
    training = Training(table[np.arange(70)], labels[:70], table[np.arange(70, 90)], labels[70:], task, 0)
    theirs = make_pipeline(TfidfTransformer(), LogisticRegression(C=2, class_weight="balanced"))

    fitted = TfIdf(penalty=0.5, dropout=0).fit(table, training)

    expected = theirs.fit(counts > 0, labels).predict_proba(counts > 0)
    np.testing.assert_allclose(fitted.predict(table)[:, trained], expected, atol=2e-3)
    unseen = theirs.fit(counts[:70] > 0, labels[:70]).predict_proba(counts[70:] > 0)
    np.testing.assert_allclose(fitted.held_out[:, trained], unseen, atol=2e-3)


def test_a_count_is_dropped_only_with_all_its_observations():
    table = table_of(np.tile([1, 3], (900, 1)))
    kept = (TfIdfEncoding.fit(table, 0)(table, dropout=0.5) > 0).mean(axis=0)
    np.testing.assert_allclose(kept, [1 / 2, 7 / 8], atol=0.04)
