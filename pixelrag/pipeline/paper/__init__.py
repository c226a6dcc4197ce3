"""The tables and figures of Wang et al. `published.csv` has the values that they report."""
