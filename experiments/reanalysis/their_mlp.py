"""Score the re-analysis's own kind of MLP on our folds. Give the path of one of the study's tables."""

import sys

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from cohortkg.cohort.neurovasc import load_neurovasc
from cohortkg.tasks import Folds
from cohortkg.tasks.metrics import auc

if __name__ == "__main__":
    outcome = load_neurovasc(sys.argv[1]).require_outcome()
    columns = pd.read_csv(sys.argv[1], index_col=0).sort_index().drop(columns="output").to_numpy()
    aucs = []
    for split in Folds(stratify_validation=False).split(outcome):
        scaled = StandardScaler().fit(columns[split.train]).transform(columns)
        network = MLPClassifier((100, 50, 10), "tanh", max_iter=2000, early_stopping=True, random_state=0)
        network.fit(scaled[split.train], outcome.labels[split.train])
        aucs.append(auc(outcome.labels[split.test], network.predict_proba(scaled[split.test])))
    print(f"{np.mean(aucs):.3f}")
