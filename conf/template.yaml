defaults:
  - schema: null
  - cohort: null
  - time: timestamps
  - _self_

new: null  # a folder to start a template in
like: null  # with new: the shipped template to copy

show: [triples, diagram, paths]
diagram: null  # an SVG file to draw the diagram in
direction: toward  # how messages travel: toward the patient, published (object to subject) or both
vocabulary: []  # ontologies that must define the terms that the template uses from their namespaces
shapes: []  # SHACL files, such as a standard's own, that the graph must meet
save_example: false  # keep the example patient's triples in the folder, as its test
