"""Subgroups of patients from the edges that were observed, without imputing those that were not."""

from cohortkg.stratify.methods import METHODS, Method
from cohortkg.stratify.pipeline import Stratification, stratify
from cohortkg.stratify.settings import MissingnessSettings, Settings

__all__ = ["METHODS", "Method", "MissingnessSettings", "Settings", "Stratification", "stratify"]
