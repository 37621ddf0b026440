"""lab.yaml, targets and identities, and the backends that run servers: Compose or local processes."""
