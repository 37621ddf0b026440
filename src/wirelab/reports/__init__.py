"""Reports. Each reads the run record and nothing else."""
