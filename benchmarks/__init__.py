"""The benchmarks of docs/benchmarks.md. Each section's module has a `measure` that gives its table."""
