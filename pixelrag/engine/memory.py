"""Giving back the memory of a finished stage, before the next one loads its own models."""

import ctypes
import gc
import platform
import sys
from types import ModuleType

import psutil

WORTH_RELEASING = 100 * 2**20
"""In bytes. A collection takes a fifth of a second once torch is imported, which is longer than many stages."""


def _cuda() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _held_bytes() -> int:
    cuda = _cuda()
    on_gpus = sum(map(cuda.memory_reserved, range(cuda.device_count()))) if cuda else 0
    return psutil.Process().memory_info().rss + on_gpus


_least_held = _held_bytes()
"""Since the last release."""


def release_memory() -> None:
    """Unless the process has hardly grown. Models lie in reference cycles, and torch and glibc keep what is freed."""
    global _least_held
    held = _held_bytes()
    _least_held = min(_least_held, held)
    if held - _least_held > WORTH_RELEASING:
        gc.collect()
        if cuda := _cuda():
            cuda.empty_cache()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        _least_held = _held_bytes()
