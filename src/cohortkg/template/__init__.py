"""Schemas as data: RDF patterns with placeholders, and what follows from them."""

from cohortkg.template.layout import Layout, TimeSetting, assign_layouts
from cohortkg.template.loading import Template, load_shipped, load_template, shipped_templates
from cohortkg.template.ontology import shipped_vocabulary
from cohortkg.template.routes import Direction, Route, routes_of
from cohortkg.template.terms import Term, Triple

__all__ = [
    "Direction",
    "Layout",
    "Route",
    "Template",
    "Term",
    "TimeSetting",
    "Triple",
    "assign_layouts",
    "load_shipped",
    "load_template",
    "routes_of",
    "shipped_templates",
    "shipped_vocabulary",
]
