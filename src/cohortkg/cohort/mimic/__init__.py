"""Cohorts from MIMIC-IV, scanned straight from its distributed files."""

from cohortkg.cohort.mimic.load import load_mimic
from cohortkg.cohort.mimic.study import Measurement, Treatment

__all__ = ["Measurement", "Treatment", "load_mimic"]
