"""Cohorts from FHIR R4 bundles and bulk exports."""

from cohortkg.cohort.fhir.load import load_fhir

__all__ = ["load_fhir"]
