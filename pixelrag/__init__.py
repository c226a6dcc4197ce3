"""Render pages to screenshots, retrieve the screenshots, and let a vision model read them.

The public surface is the `pixelrag` command, its config keys and the files it writes. Modules are internal.
"""

__all__: list[str] = []
