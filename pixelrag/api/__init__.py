"""The Python interface. `pixelrag.__all__` names its public part."""
