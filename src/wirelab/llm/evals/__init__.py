"""Tool-selection evals: does a model pick the right tool? No tool is ever run."""
