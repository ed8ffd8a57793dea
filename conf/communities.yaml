defaults:
  - cohort: null
  - _self_

# The source: edges=, notes= or cohort=. With none of them, notes are generated.
edges: null  # a table with a row per patient and disease
notes: null  # a table with a row per note: patient, text

# How that table is saved.
columns: null  # [patient column, disease or text column]; by default the first two
header: true  # false if no row has column names
encoding: utf-8  # cp1252 for many Windows files
separator: null  # by default, whichever of tab ; | , splits the rows evenly
sheet: null  # if a workbook has several tables
first_row: null  # the row of column names; by default the first below any title

# For edges.
names: null  # a table that names the diseases: identifier, name
ignore_case: null  # whether diseases that differ only in case are one; by default such a file is refused

# For notes.
terms: null  # in place of a model: an OBO or OWL file, an ICD table, a table of terms, or a .txt file of them
term_roots: []  # the branches of that ontology, or the starts of the ICD codes; by default its diseases
ner:
  model: null  # a name or a folder; by default OpenMed/OpenMed-NER-PathologyDetect-PubMed-109M
  labels: null  # the kinds of entity to keep, such as [DISEASE]; by default all
  min_score: 0.0  # the least confidence to keep
  device: cpu  # or cuda, mps
context: true  # negated, hypothetical and family mentions make no edge
cues: null  # a table of your own cues: cue, status, and perhaps direction
sections:
  column: null  # the column that says which section of the record each note is
  family: null  # the sections about relatives; by default those named like Family history or FHx
  ignore: []  # the sections to leave out
threshold: 85  # the least RapidFuzz ratio at which a misspelt word is corrected; 100 corrects none
mentions: null  # private/mentions.csv, with its column `correction` filled in
merges: null  # a corrected private/merges.csv

generate:
  patients: 400
  seed: 0
  endpoint: null  # an OpenAI-compatible URL, in place of the built-in generator; key in COHORTKG_API_KEY
  model: null  # the language model there
  workers: 4  # requests at a time
  timeout: 120  # seconds for each

# A table with a row per patient, whose columns are compared between communities. The keys are cohort=table's.
patients:
  path: null
  id: null  # the column that identifies patients; by default one named like patient_id
  exclude: []  # columns to leave out
  categories: []  # columns whose numbers are codes
  quantities: []  # columns of measurements that look like codes, dates or identifiers
  missing: []  # texts or numbers that mean "not recorded", such as [-99,U]
  file: null  # a cohort file, as `cohortkg describe` writes it
  encoding: null
  separator: null
  decimal: null
  sheet: null
  first_row: null
  header: null

method: leiden  # or louvain, label_propagation
resolution: 1.0  # higher gives smaller communities
seeds: 10  # runs; the best is kept, and their agreement is the stability
seed: 0  # the first of them
shuffles: 5  # degree-preserving shuffles to compare the modularity with; 0 for none
laplacian: plain  # which splits each community; normalised splits more evenly
depth: 1  # how many times over to split

export: [rdf, graphml, neo4j]
out: results/communities

# How the other tables are saved, with the keys above.
names_layout: {columns: null, header: true, encoding: utf-8, separator: null, sheet: null, first_row: null}
terms_layout: {header: true, encoding: utf-8, separator: null, sheet: null, first_row: null}
cues_layout: {encoding: utf-8, separator: null, sheet: null, first_row: null}
mentions_layout: {encoding: utf-8, separator: null, sheet: null, first_row: null}
merges_layout: {encoding: utf-8, separator: null, sheet: null, first_row: null}
