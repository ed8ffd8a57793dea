"""Paired tests, permutation importance and the single-feature screen."""
