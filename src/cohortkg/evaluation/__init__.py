"""Run models on shared folds, store each fold's result, and compare the runs."""
