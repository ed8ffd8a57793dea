"""Patients and their observations. Every source ends in a `Dataset`."""

from cohortkg.cohort.dataset import Dataset, Exclusion, FollowUp, Outcome
from cohortkg.cohort.features import Code, Feature, Group, Kind
from cohortkg.cohort.model import Cohort

__all__ = ["Code", "Cohort", "Dataset", "Exclusion", "Feature", "FollowUp", "Group", "Kind", "Outcome"]
