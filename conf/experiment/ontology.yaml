# @package _global_
# Can the models use meaning? One cohort whose only signal is in families of rare codes, and one that has
# the same codes without signal.
sweep: ["schema=sphn,caresm", "model=rgcn", "ontology=random,ancestors,labels,shuffled,owl2vec"]
runs:
  - [cohort.name=families, cohort.rare_codes=1.5]
  - [cohort.name=neither, cohort.values=1.5, cohort.categories=0.7, cohort.presence=0.6]

# Each code is held by about four patients.
cohort:
  {patients: 3000, seed: 1, codes_per_family: 100,
   values: 0, categories: 0, presence: 0, timing: 0, order: 0, rare_codes: 0}
importance: false
out: results/ontology
