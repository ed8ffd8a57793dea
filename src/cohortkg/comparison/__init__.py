"""Paired tests, permutation importance and tests between groups of patients."""
