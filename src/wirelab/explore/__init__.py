"""Generated calls: finds arguments that work, and the inputs that break a server's own tools."""
