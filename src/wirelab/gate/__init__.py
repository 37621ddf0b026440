"""`wirelab gate`: compare, run, check, fuzz and load, with one report and one verdict."""
