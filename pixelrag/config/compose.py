"""Composing a config with Hydra, for the command line and for Python alike."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import resources
from operator import getitem
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pixelrag.config.overrides import key_of, protect_text, quote, with_force
from pixelrag.pipeline.overlay import Config, overlay
from pixelrag.pipeline.settings import GROUPS, defaults, unknown_key, validated
from pixelrag.pipeline.specs import RunSpec
from pixelrag.pipeline.stored_run import stored_config
from pixelrag.types import UserError

_composing = threading.Lock()


def load_config(overrides: Sequence[str], config_dir: Path | None = None) -> RunSpec:
    return spec_of(resolved(composed(overrides, config_dir)), overrides)


def spec_of(config: Config, overrides: Sequence[str]) -> RunSpec:
    """With `run=`, only what the overrides name is taken from `config`, and the rest from the run."""
    if not config["run"]:
        suite = config["suite"] or {}
        is_suite = suite.get("path") or suite.get("benchmarks")  # then a limit is for each of its benchmarks
        return validated(overlay(config, {"questions": {"limit": None}}) if is_suite else config)
    changes: Config = {}
    for key in map(key_of, overrides):
        if key in GROUPS and key not in ("reader", "index"):
            raise UserError(f"run= takes its {key} from that run. Leave out {key}=, or change single keys.")
        if key.partition(".")[0] not in config:
            raise unknown_key(key)
        path = ("reader.backend" if key == "reader" else key).split(".")
        value = reduce(getitem, path, config)
        changes = overlay(changes, reduce(lambda inner, name: {name: inner}, reversed(path), value))
    return _changed_run(Path(config["run"]).expanduser(), changes)


def _changed_run(run: Path, changes: Config) -> RunSpec:
    stored = stored_config(run, Path(changes["store"]).expanduser().absolute() if "store" in changes else None)
    catalogue = {"system": resolved(composed([]))["system"] | stored["system"]}
    return validated(overlay(stored | catalogue | {"model_set": stored["models"], "models": {}}, changes))


def python_config(settings: Mapping[str, Any]) -> RunSpec:
    """Text under the name of a group picks from that group, as on the command line."""
    groups = {name: value for name, value in settings.items() if name in GROUPS and isinstance(value, str)}
    changes = _plain({name: value for name, value in settings.items() if name not in groups})
    chosen = [f"{name}={quote(value)}" for name, value in groups.items()]
    if run := changes.get("run"):
        picked = resolved(composed(chosen))
        if refused := groups.keys() - {"reader", "index"}:
            raise UserError(f"A run has its own {min(refused)}. Change single keys in its place.")
        of_groups = {"reader": {"backend": picked["reader"]["backend"]}, "index": picked["index"]}
        return _changed_run(Path(run).expanduser(), overlay({name: of_groups[name] for name in groups}, changes))
    # Other settings refer to these.
    referred = [f"store={quote(changes['store'])}"] if "store" in changes and "${" not in changes["store"] else []
    config = composed([*chosen, *referred])
    for section in ("demo", "reproduce"):
        OmegaConf.update(config, section, changes.get(section, {}), force_add=True)
    return validated(overlay(resolved(config), changes))


def group_choices(group: str, config_dir: Path | None) -> list[str]:
    """Ours, and the user's."""
    folders = [resources.files("pixelrag.conf") / group, *([config_dir / group] if config_dir else [])]
    names = (file.name for folder in folders if folder.is_dir() for file in folder.iterdir())
    return sorted({name.removesuffix(".yaml") for name in names if name.endswith(".yaml")})


def _plain(value: Any) -> Any:
    if OmegaConf.is_config(value):  # from the caller's own Hydra
        return OmegaConf.to_container(value, resolve=True)
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be inside her own `@hydra.main`."""
    with _composing:
        state = Singleton._instances
        callers: dict[type, Singleton] = {
            cls: state.pop(cls) for cls in (GlobalHydra, JobRuntime, VersionBase) if cls in state
        }
        try:
            with initialize_config_module("pixelrag.conf", version_base="1.3"):
                yield
        finally:
            Singleton._instances.update(callers)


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
    ConfigStore.instance().store(name="pixelrag_defaults", node=defaults(RunSpec))


def composed(overrides: Sequence[str], config_dir: Path | None = None) -> DictConfig:
    """The specs' defaults, then `conf/`, then the overrides."""
    store_defaults()
    arguments = [argument for override in overrides for argument in with_force(protect_text(override))]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UserError(f"--config-dir: {config_dir} is not a folder.")
        refuse_hidden_files(overrides, config_dir)
        arguments.append(f"hydra.searchpath=[{quote(f'file://{config_dir.absolute()}')}]")
    try:
        with _own_hydra():
            config = compose("config", arguments)
    except OverrideParseException as error:
        key = error.override.partition("=")[0]
        raise UserError(
            f"Cannot read the override of {key}. Write KEY=VALUE, with lists as [a,b] and other text in quotes."
        ) from None
    except MissingConfigException as error:
        raise _missing(str(error.missing_cfg_file), error.options) from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise unknown_key(unknown[1]) from None
        raise _not_composed(error) from None
    _refuse_nested_files(config)
    return config


def _missing(name: str, options: Sequence[str] | None) -> UserError:
    message = f"There is no config {name}." + (f" Choose from: {', '.join(options)}." if options else "")
    group = name.partition("/")[0]
    if group == "suite":
        message += " Name a file of your own by suite.path=FILE."
    elif group in GROUPS:
        message += (
            f" Save one of your own as DIR/{group}/NAME.yaml, and add `--config-dir DIR {group}=NAME`."
            f" Ours are in {resources.files('pixelrag.conf') / group}, to copy from."
        )
    return UserError(message)


def refuse_hidden_files(overrides: Sequence[str], config_dir: Path) -> None:
    """Hydra looks in `conf/` first, and would say nothing of a user's file that it passes over."""
    for override in overrides:
        if (group := key_of(override)) not in GROUPS:
            continue
        chosen = {name.strip(" '\"").removesuffix(".yaml") for name in override.partition("=")[2].split(",")}
        for name in sorted(chosen.intersection(group_choices(group, None))):
            file = f"{group}/{name}.yaml"
            ours, theirs = resources.files("pixelrag.conf") / file, config_dir / file
            if theirs.is_file() and theirs.read_bytes() != ours.read_bytes():
                raise UserError(f"{theirs} has the name of a built-in config, which would be used instead. Rename it.")


def _refuse_nested_files(config: DictConfig) -> None:
    """Without its header, a file's keys land under the name of its group."""
    if nested := [group for group in GROUPS if group in config and group not in RunSpec.model_fields]:
        raise UserError(f"Your {nested[0]} file needs `# @package _global_` as its first line.")
