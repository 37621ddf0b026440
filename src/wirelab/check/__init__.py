"""`wirelab check` with its probes, and the comparison of contracts."""
