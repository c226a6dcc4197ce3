"""From overrides in Hydra's sweep syntax to one validated config for each point."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from pixelrag.config.compose import composed, resolved, spec_of
from pixelrag.config.overrides import form_of, key_of, protect_text
from pixelrag.pipeline.overlay import Config
from pixelrag.pipeline.settings import GROUPS
from pixelrag.pipeline.sweep import Point
from pixelrag.types import UserError

MOST_POINTS = 10_000


def load_points(overrides: Sequence[str], config_dir: Path | None = None) -> list[Point]:
    """A point whose settings are not valid is kept, with its error, so that the others can run."""
    points = []
    for settings, config in swept_configs(overrides, config_dir):
        try:
            points.append(Point(settings, spec_of(config, overrides)))
        except UserError as error:
            points.append(Point(settings, None, str(error)))
    return points


def swept_configs(overrides: Sequence[str], config_dir: Path | None) -> Iterator[tuple[dict[str, str], Config]]:
    """Each point's swept values, and its config before validation."""
    choices = [_choices(override) for override in overrides]
    if (count := math.prod(map(len, choices))) > MOST_POINTS:
        raise UserError(f"This sweep has {count:,} points, and the limit is {MOST_POINTS:,}. Split it.")
    swept = [place for place, values in enumerate(choices) if len(values) > 1]
    # Composing takes a third of a second, so points that differ only in plain values share one composition.
    plain = [place for place in swept if all(_is_plain(*choice) for choice in choices[place])]
    compositions: dict[tuple[str, ...], DictConfig] = {}
    for chosen in product(*choices):
        base = tuple((choices[place][0] if place in plain else choice)[0] for place, choice in enumerate(chosen))
        if base not in compositions:
            compositions[base] = composed(base, config_dir)
        for text, value in map(chosen.__getitem__, plain):
            OmegaConf.update(compositions[base], key_of(text), value, merge=False)
        settings = {key_of(chosen[place][0]): _label(*chosen[place]) for place in swept}
        yield settings, resolved(compositions[base])


def _label(override: str, value: Any) -> str:
    """A list or a mapping is shown as it is typed, and not as Python prints it."""
    return override.partition("=")[2] if isinstance(value, list | dict) else str(value)


def _is_plain(override: str, value: Any) -> bool:
    return key_of(override) not in GROUPS and not isinstance(value, dict)


def _choices(override: str) -> list[tuple[str, Any]]:
    """Each as a single override, with its value. In a path or a name a comma parts choices, unless it is quoted."""
    key, _, value = override.partition("=")
    if form_of(key_of(key)) == "text" and not key.endswith("factory") and value[:1] not in "'\"":
        return [(f"{key}={text}", None if text == "null" else text) for text in dict.fromkeys(value.split(","))]
    try:
        parsed = OverridesParser.create().parse_override(override if "'" in value else protect_text(override))
        if not parsed.is_sweep_override():
            return [(override, None)]
        pairs = zip(parsed.sweep_string_iterator(), parsed.sweep_iterator(), strict=True)
        return [(f"{key}={text}", _unquoted(value)) for text, value in dict(pairs).items()]
    except HydraException:
        raise UserError(f"Cannot read the sweep over {key}. Write KEY=A,B or KEY='range(0,3)'.") from None


def _unquoted(value: Any) -> Any:
    """Hydra leaves the quoted strings of a sweep wrapped."""
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
