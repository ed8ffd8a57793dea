"""Cohorts from a database in the OMOP Common Data Model, version 5.3 or 5.4."""

from cohortkg.cohort.omop.load import load_omop

__all__ = ["load_omop"]
