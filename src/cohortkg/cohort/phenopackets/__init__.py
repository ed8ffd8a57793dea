"""Cohorts from GA4GH phenopackets."""

from cohortkg.cohort.phenopackets.load import load_phenopackets

__all__ = ["load_phenopackets"]
