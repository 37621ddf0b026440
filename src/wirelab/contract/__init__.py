"""A server's contract: its snapshot, and the comparison of two."""
