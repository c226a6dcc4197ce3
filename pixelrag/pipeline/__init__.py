"""From a validated config to a graph of stages."""
