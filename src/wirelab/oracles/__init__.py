"""What counts as a bug in a server's own tools."""
