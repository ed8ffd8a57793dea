defaults:
  - cohort: null
  - _self_

# The source: edges=, notes= or cohort=. With none of them, notes are generated.
edges: null  # a table with a row per patient and disease
notes: null  # a table with a row per note: patient, text

# How that table is saved.
columns: null  # [patient column, disease or text column]; by default the first two
header: true  # false if no row has column names
encoding: utf-8  # cp1252 or utf-16 for many Windows files
separator: null  # by default, whichever of tab ; | , splits the rows evenly
sheet: null  # if a workbook has several tables
first_row: null  # the row of column names; by default the first below any title

# For edges.
names: null  # a table that names the diseases: identifier, name
ignore_case: null  # whether diseases that differ only in case are one; by default such a file is refused

# For notes.
terms: null  # a term list to use in place of a model: a .txt file with one term a line, or a table
ner:
  model: null  # a name or a folder; by default OpenMed/OpenMed-NER-PathologyDetect-PubMed-109M
  labels: null  # the kinds of entity to keep, such as [DISEASE]; by default all
  min_score: 0.0  # the least confidence to keep
  device: cpu  # or cuda, mps
context: true  # negated, hypothetical and family mentions make no edge
threshold: 85  # the least RapidFuzz ratio at which a misspelt word is mended; 100 mends none
merges: null  # a corrected private/merges.csv

generate:
  patients: 400
  seed: 0
  endpoint: null  # an OpenAI-compatible URL, in place of the built-in generator; key in COHORTKG_API_KEY
  model: null  # the language model there
  workers: 4  # requests at a time
  timeout: 120  # seconds for each

method: leiden  # or louvain, label_propagation
resolution: 1.0  # higher gives smaller communities
seeds: 10  # runs; the best is kept, and their agreement is the stability
seed: 0  # the first of them
laplacian: plain  # which splits each community; normalised splits more evenly
depth: 1  # how many times over to split

export: [rdf, graphml, neo4j]
out: results/communities

# How the other tables are saved, with the keys above.
names_layout: {columns: null, header: true, encoding: utf-8, separator: null, sheet: null, first_row: null}
terms_layout: {header: true, encoding: utf-8, separator: null, sheet: null, first_row: null}
merges_layout: {encoding: utf-8, separator: null, sheet: null, first_row: null}
