"""JSON values: paths into them, and which of them vary from run to run."""
