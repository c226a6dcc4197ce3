"""Keys, the store, the planner and the executor. Knows nothing of pages or models."""
