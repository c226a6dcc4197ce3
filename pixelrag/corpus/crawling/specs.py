"""Settings of a crawl."""

import re
from pathlib import Path

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pixelrag.types import Share, Spec, UserPath


class CrawlSpec(Spec):
    path: UserPath = Field(Path("crawl"), validate_default=True)
    urls: tuple[str, ...] = ()
    url_file: UserPath | None = None
    sitemaps: tuple[str, ...] = ()
    feeds: tuple[str, ...] = ()
    match: re.Pattern[str] | None = None
    max_pages: PositiveInt | None = None
    scripts: bool = False

    user_agent: str = Field("pixelrag-lab (research crawler)", pattern=r"^[ -~]+$")
    delay: NonNegativeFloat = 1.0
    concurrency: PositiveInt = 8
    retries: NonNegativeInt = 3
    timeout: PositiveFloat = 60
    allow_private: bool = False

    max_bytes: PositiveInt = 10 * 2**20
    max_assets: NonNegativeInt = 300
    pages_per_file: PositiveInt = 100
    max_failed: Share = 0.1
