"""From command-line overrides, through Hydra, to a validated RunSpec."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pixelrag.api.settings import stored_spec
from pixelrag.pipeline.overlay import overlay
from pixelrag.pipeline.settings import GROUPS, defaults, unknown_key, validated
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import UserError

FREE_TEXT = re.compile(
    r"(?:^|\.)(?:path|store|title|browser|name|model|revision|factory|base_url|url_file|match|user_agent|adapter|prompts|(?:text_)?rows"
    r"|run|search\.image|host|downloads|images|dump|counter|search_url|skip_titles|request|reader\.system"
    r"|published\.(?:tiles|index)|\w+_instruction)$"
)
TEXT_LISTS = re.compile(r"\.(?:include|exclude|hide|modules|urls|sitemaps|feeds|where\.\w+)$")


def load_config(overrides: Sequence[str], config_dir: Path | None = None) -> RunSpec:
    config = resolved(composed(overrides, config_dir))
    if not config["run"]:
        return validated(config)
    changes: dict[str, Any] = {}
    for key in map(key_of, overrides):
        if key in GROUPS and key != "reader":
            raise UserError(f"run= takes its {key} from that run. Leave out {key}=, or change single keys.")
        if key.partition(".")[0] not in config:
            raise unknown_key(key)
        path = ("reader.backend" if key == "reader" else key).split(".")
        value: Any = reduce(dict.get, path, config)  # type: ignore[arg-type]
        changes = overlay(changes, reduce(lambda inner, name: {name: inner}, reversed(path), value))
    return stored_spec(Path(config["run"]).expanduser(), changes)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def resolved(config: DictConfig) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise _not_composed(error) from None


def _not_composed(error: Exception) -> UserError:
    if "Ambiguous value" in str(error):
        return UserError("A comma in a value asks for a sweep. Add -m, or put the value in quotes or [brackets].")
    return UserError(f"The config cannot be composed: {' '.join(str(error).split())}")


def store_defaults() -> None:
    ConfigStore.instance().store(name="spec_defaults", node=defaults(RunSpec))


def composed(overrides: Sequence[str], config_dir: Path | None = None) -> DictConfig:
    """The specs' defaults, then `conf/`, then the overrides."""
    store_defaults()
    arguments = [protect_text(override) for override in overrides]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UserError(f"--config-dir: {config_dir} is not a folder.")
        arguments.append(f"hydra.searchpath=[{_quote(f'file://{config_dir.absolute()}')}]")
    try:
        with initialize_config_module("pixelrag.conf", version_base="1.3"):
            return compose("config", arguments)
    except OverrideParseException as error:
        key = error.override.partition("=")[0]
        raise UserError(
            f"Cannot read the override of {key}. Write KEY=VALUE, with lists as [a,b] and other text in quotes."
        ) from None
    except MissingConfigException as error:
        options = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise UserError(f"There is no config {error.missing_cfg_file}.{options}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise unknown_key(unknown[1]) from None
        raise _not_composed(error) from None


def protect_text(override: str) -> str:
    """Quotes paths and names, in which Hydra's grammar would trip over brackets, commas and accents."""
    key, separator, value = override.partition("=")
    already_hydra = value == "null" or "${" in value or (len(value) > 1 and value[0] == value[-1] and value[0] in "'\"")
    if TEXT_LISTS.search(key) and not already_hydra and not re.search("['\"]", value):
        items = value[1:-1].split(",") if value.startswith("[") and value.endswith("]") else [value]
        return f"{key}=[{','.join(_quote(item.strip()) for item in items if item.strip())}]"
    if not separator or already_hydra or not FREE_TEXT.search(key.lstrip("+")):
        return override
    return f"{key}={_quote(value)}"


def _quote(text: str) -> str:
    return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), text) + "'"
