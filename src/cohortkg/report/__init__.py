"""Reports: aggregates only, on self-contained pages that work offline."""
