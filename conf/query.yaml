defaults:
  - cohort: synthetic
  - schema: sphn
  - time: timestamps
  - _self_

sparql: ???  # the query, or the name of a file that holds it
graph: null  # an RDF file, a list or a folder of them; by default the graph of cohort= under schema=
union: false  # whether the default graph also holds the triples of every named graph
output: null  # .csv, .tsv, .json or .xml for SELECT and ASK; an RDF file for CONSTRUCT and DESCRIBE
rows: 50  # how many results are printed when there is no output
