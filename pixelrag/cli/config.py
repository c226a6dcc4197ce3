"""From command-line overrides, through Hydra, to a validated RunSpec."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from yaml import YAMLError

from pixelrag.models.specs import EncoderSpec, RerankerSpec
from pixelrag.pipeline.specs import ModelsSpec, RunSpec
from pixelrag.types import UserError

GROUPS = ("benchmark", "crawl", "experiment", "index", "judge", "models", "reader", "recipe", "site")
FREE_TEXT = re.compile(
    r"(?:^|\.)(?:path|store|title|browser|name|model|revision|factory|base_url|url_file|match|user_agent|adapter|prompts|(?:text_)?rows"
    r"|downloads|images|dump|counter|search_url|skip_titles|request|reader\.system"
    r"|published\.(?:tiles|index)|\w+_instruction)$"
)
TEXT_LISTS = re.compile(r"\.(?:include|exclude|hide|modules|urls|sitemaps|feeds|where\.\w+)$")


def load_config(overrides: Sequence[str], config_dir: Path | None = None) -> RunSpec:
    return validated(resolved(composed(overrides, config_dir)))


def validated(config: dict[str, Any]) -> RunSpec:
    try:
        return RunSpec.model_validate(config)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise _unknown_key(key) from None
        raise UserError(f"{key}{': ' if key else ''}{problem['msg'].removeprefix('Value error, ')}.") from None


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
            raise _unknown_key(unknown[1]) from None
        raise _not_composed(error) from None


def defaults(spec: type[BaseModel]) -> dict[str, Any]:
    """Every setting that has a default, as plain data."""
    values: dict[str, Any] = {}
    for name, field in spec.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            values[name] = defaults(field.annotation)
        elif not field.is_required():
            default = field.get_default(call_default_factory=True)
            values[name] = str(default) if isinstance(default, Path) else default
    return {name: value for name, value in values.items() if spec is not ModelsSpec or value is not None}


def known_keys() -> list[str]:
    def flatten(section: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, value in section.items():
            yield from flatten(value, f"{prefix}{name}.") if value and isinstance(value, dict) else [prefix + name]

    encoders = [f"models.{role}.{name}" for role in ("encoder", "text_encoder") for name in EncoderSpec.model_fields]
    rerankers = [
        f"models.{role}.{name}" for role in ("reranker", "text_reranker") for name in RerankerSpec.model_fields
    ]
    return sorted({*flatten(defaults(RunSpec), ""), *encoders, *rerankers})


def _unknown_key(key: str) -> UserError:
    if key.startswith("system."):
        return UserError(f"Unknown config key {key}. To add a system or change part of one, start the override with +.")
    close = difflib.get_close_matches(key, [*known_keys(), *GROUPS], n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return UserError(f"Unknown config key {key}. {hint}`pixelrag config` lists them all.")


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
