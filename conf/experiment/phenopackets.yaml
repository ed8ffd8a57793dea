# @package _global_
# Does HPO help to diagnose published cases, and do graph networks use it better than tables?
#   cohortkg benchmark experiment=phenopackets cohort.path=PHENOPACKETS 'ontology.files=[hp.obo]'
defaults:
  - override /cohort: phenopackets
  - override /schema: bipartite

sweep: ["folds.train_share=1,0.5,0.25", "ontology=ancestors,random", "model=tfidf,rgcn,logreg,bag"]

cohort: {min_cases: 20, min_publications: 5}
folds: {n: 5}
metric: accuracy
checks: {diagnostic: true}
importance: false
out: results/phenopackets
