"""Vectors for the terms of a graph."""
