"""Runs a plan as SLURM jobs."""
