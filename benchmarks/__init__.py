"""`make bench`: benchmarks, each interleaved with its baseline in one run."""
