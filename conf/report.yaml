out: results/benchmark
