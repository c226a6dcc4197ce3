"""The pixelrag command."""
