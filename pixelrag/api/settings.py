"""A config without Hydra: the presets in `conf/`, or what a finished run was made with."""

import re
from collections.abc import Mapping
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from pixelrag.engine.files import read_json
from pixelrag.evaluation.evaluate import CONFIG, Evaluate
from pixelrag.pipeline.overlay import Config, overlay
from pixelrag.pipeline.settings import defaults, validated
from pixelrag.pipeline.specs import RunSpec
from pixelrag.types import UserError

OF_ONE_COMMAND = ("format", "executor", "device", "workers", "batch_size", "retry_failed", "serve", "search", "run")
REFERENCE = re.compile(r"\$\{([\w.]+)\}")


def fresh_spec(models: str, changes: Mapping[str, Any]) -> RunSpec:
    presets = overlay(_preset("systems.yaml"), _models(models))
    config = overlay(overlay(defaults(RunSpec), presets), _without_groups(changes))
    return validated(_resolved(config, config))


def stored_spec(run: Path, changes: Mapping[str, Any]) -> RunSpec:
    if not (run / CONFIG).is_file():
        raise UserError(f"{run} is not a run folder, as it has no {CONFIG}. `pixelrag run` prints its folder last.")
    stored = {name: value for name, value in read_json(run / CONFIG).items() if name not in OF_ONE_COMMAND}
    config = overlay(_preset("systems.yaml"), stored)
    if run.resolve().parent.name == Evaluate.name:  # the store may have moved, or else this is a copy
        config["store"] = str(run.resolve().parents[1])
    return validated(overlay(config, _without_groups(changes)))


def _without_groups(changes: Mapping[str, Any]) -> Config:
    """`reader="none"` and `index="paper"` mean what they do on the command line."""
    groups = {name: changes[name] for name in ("reader", "index") if isinstance(changes.get(name), str)}
    return {**changes, **{name: _preset(name, f"{choice}.yaml") for name, choice in groups.items()}}


def _models(name: str) -> Config:
    own = _preset("models", f"{name}.yaml")
    bases = [_models(base) for base in own.pop("defaults", []) if base != "_self_"]
    return reduce(overlay, [*bases, own])


def _preset(*path: str) -> Config:
    folder = resources.files("pixelrag.conf").joinpath(*path[:-1])
    if path[-1] not in (names := sorted(file.name for file in folder.iterdir())):
        choices = ", ".join(name.removesuffix(".yaml") for name in names)
        raise UserError(f"There is no {path[0]}={path[-1].removesuffix('.yaml')}. Choose from: {choices}.")
    return yaml.safe_load(folder.joinpath(path[-1]).read_text("utf-8"))


def _resolved(value: Any, config: Config) -> Any:
    """The presets' text encoder refers to the other one."""
    if isinstance(value, dict):
        return {name: _resolved(own, config) for name, own in value.items()}
    if isinstance(value, str) and (reference := REFERENCE.fullmatch(value)) and value.startswith("${models."):
        return reduce(lambda section, name: section.get(name), reference[1].split("."), config)
    return value
