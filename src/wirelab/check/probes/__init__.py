"""Probes provoke behaviour that a transcript would not otherwise show.

A module of this package that defines `family = ProbeFamily(...)` is found without being listed anywhere.
"""
