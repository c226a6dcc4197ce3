"""Every setting's default, and validation that says what to change."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from pixelrag.models.specs import EncoderSpec, RerankerSpec
from pixelrag.pipeline.specs import ModelsSpec, RunSpec
from pixelrag.types import UserError

GROUPS = ("benchmark", "crawl", "experiment", "index", "judge", "models", "reader", "recipe", "site")


def validated(config: dict[str, Any]) -> RunSpec:
    try:
        return RunSpec.model_validate(config)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise unknown_key(key) from None
        raise UserError(f"{key}{': ' if key else ''}{problem['msg'].removeprefix('Value error, ')}.") from None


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


def unknown_key(key: str) -> UserError:
    if key.startswith("system."):
        return UserError(f"Unknown config key {key}. To add a system or change part of one, start the override with +.")
    close = difflib.get_close_matches(key, [*known_keys(), *GROUPS], n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return UserError(f"Unknown config key {key}. {hint}`pixelrag config` lists them all.")
