import numpy as np

from cohortkg.cohort.clinic import AREAS, BIOMARKERS, generate_clinic


def test_the_clinic_has_the_stated_shape(clinic, edges_of):
    assert "synthetic" in clinic.name
    assert (len(clinic.cohort), len(clinic.outcome.classes)) == (352, 6)
    assert [f.name for f in clinic.cohort.features if f.kind == "quantity"] == sorted(BIOMARKERS)
    assert len(edges_of(generate_clinic(biomarkers=[]).cohort).levels) == 50


def test_tests_are_ordered_on_suspicion(clinic):
    tested = np.isin(np.arange(352), clinic.cohort.select_features(["anti-TPO"]).observations["patient"])
    thyroid = clinic.outcome.labels == AREAS.index("thyroid")
    assert tested[thyroid].mean() > 3 * tested[~thyroid].mean() > 0


def test_a_seed_gives_one_clinic(clinic):
    assert generate_clinic().cohort.key == clinic.cohort.key != generate_clinic(seed=1).cohort.key
