"""Small servers that the lab runs as processes of their own, so that they can stay up with it."""
