"""Settings of the generated encyclopedia."""

from pydantic import Field

from pixelrag.types import Spec, UserPath


class DemoSpec(Spec):
    folder: UserPath | None = None
    """Where to write it. Nothing is written unless this is set."""
    train_pages: int = Field(48, ge=2, le=20_000)
    test_pages: int = Field(24, ge=2, le=20_000)
    seed: int = 0
