"""The `wirelab` command. Each subcommand is a module, imported only when it is used."""
