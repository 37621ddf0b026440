# Their scenarios are data here, which Wirelab's own plugin would otherwise collect.
collect_ignore = ["project", "releases"]
