"""The locustfile, and the benchmarks that `make bench` runs."""
