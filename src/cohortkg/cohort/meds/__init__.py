"""Cohorts from a dataset in the Medical Event Data Standard (MEDS) and a task's label files."""

from cohortkg.cohort.meds.load import load_meds

__all__ = ["load_meds"]
