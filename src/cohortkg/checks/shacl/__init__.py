"""SHACL at the scale of a cohort, with the results of pySHACL.

pySHACL validates one focus node at a time. So a `Screen` first clears the nodes that certainly conform, a
column at a time, and pySHACL validates the rest. Every result in a report is pySHACL's own.
"""
