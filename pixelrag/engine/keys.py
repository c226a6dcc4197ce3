"""Content hashes."""

import hashlib
import json
from pathlib import Path
from typing import Any

KEY_LENGTH = 20  # 80 bits: a collision among a billion ids has odds under one in a million


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return digest_bytes(json.dumps(value, sort_keys=True).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:KEY_LENGTH]


def checksum(path: Path) -> str:
    """The file's SHA-256, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
