"""The `wirelab` command. Each subcommand is a module, imported only when it is used."""

import gc

# Most of a short run is imports, whose objects the collector would walk in vain.
gc.set_threshold(50_000)
