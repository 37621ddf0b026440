"""Plays scenarios over the matrix of transports and revisions, and compares the cases."""
