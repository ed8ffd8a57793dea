# @package _global_
# Does HPO help to diagnose published cases, and do graph networks use it better than tables?
#   cohortkg benchmark experiment=phenopackets cohort.path=PHENOPACKETS 'ontology.files=[hp.obo]'
defaults:
  - override /cohort: phenopackets
  - override /schema: sphn

sweep: ["folds.train_share=1,0.5,0.25", "ontology=ancestors,random", "model=tfidf,rgcn,logreg,bag"]

# Chosen on other diseases; see experiments/phenopackets.
model:
  rgcn: &network
    {width: 64, focus: 0, fact_dropout: 0.75, balanced: true, patience: null, steps: 300, learning_rate: 0.01,
     averaging: 0.9}
  bag: *network

cohort: {min_cases: 20, min_publications: 5}
folds: {n: 5}
metric: accuracy
checks: {diagnostic: true}
importance: false
out: results/phenopackets
