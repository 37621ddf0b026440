"""Rules over a transcript, probes, and contract comparison."""
