# GA4GH phenopackets. The diagnosis or gene is the outcome, and never a feature.
_target_: cohortkg.cohort.phenopackets.load_phenopackets
path: ???  # a JSON or JSON lines file, perhaps gzipped, or a folder or archive of them
outcome: disease  # or gene, or null
group: publication  # cases of one publication or family stay in one fold; or family, or null
min_cases: 1  # diseases or genes with fewer cases are left out
min_publications: 0  # and so are those with fewer publications
excluded_findings: false  # true if every case was checked for the same findings, whatever the diagnosis
