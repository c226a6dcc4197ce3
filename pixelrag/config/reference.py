"""What each setting is for, from the docstring beside its type. `pixelrag config` and docs/settings.md show it."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import yaml
from pydantic import BaseModel

from pixelrag.config.compose import load_config
from pixelrag.engine.catalogue import FAMILY, Choice, resolve
from pixelrag.engine.components import parameters_of
from pixelrag.pipeline.model_set import ROLES as MODEL_ROLES
from pixelrag.pipeline.model_set import all_presets
from pixelrag.pipeline.settings import defaults, is_section
from pixelrag.pipeline.specs import MODEL_SETTINGS, ROLES, SHARED_SECTIONS, RunSpec
from pixelrag.pipeline.system import SystemSpec

COMMENT_COLUMN = 44
OF_A_CHOICE = {FAMILY: "The short name of its class.", "_target_": "Its class."}
PREAMBLE = """# Settings

Every config key is listed here with its default under `models=paper`. `pixelrag config` prints the same descriptions
beside the values that your overrides give. [Configuration](configuration.md) explains how to set them.

<!-- Written by `make reference`, from the docstring under each setting. -->
"""


@cache
def descriptions(cls: type) -> dict[str, str]:
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if inspect.get_annotations(base) and base is not BaseModel and inspect.getsourcefile(base):
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for setting, after in pairwise(getattr(definition, "body", ())):
                match setting, after:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = " ".join(text.split())
    return found


def described_yaml(spec: RunSpec) -> str:
    """The config as YAML, with each description as a comment."""
    config = spec.as_config()
    return "\n".join(_yaml_lines(config, spec, spec, ""))


def _yaml_lines(values: Mapping[str, Any], section: Any, spec: RunSpec, prefix: str) -> Iterator[str]:
    texts, indent = _descriptions_of(section, spec, prefix), "  " * prefix.count(".")
    for name, value in values.items():
        nested = isinstance(value, dict) and bool(value)
        line = f"{indent}{_inline(name)}:" + ("" if nested else f" {_inline(value)}")
        yield f"{line:{COMMENT_COLUMN}}  # {texts[name]}" if name in texts else line
        if nested:
            inner = section.get(name) if isinstance(section, dict) else getattr(section, name, None)
            yield from _yaml_lines(value, inner, spec, f"{prefix}{name}.")
    if prefix[:-1] in ROLES and not values.keys() >= {*MODEL_SETTINGS}:
        yield f"{indent}# Without a model of its own, it takes the rest from `reader`."


def _inline(value: Any) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, width=float("inf"), allow_unicode=True).strip()[1:-1]
    return json.dumps(value) if "\n" in text else text


def _descriptions_of(section: Any, spec: RunSpec, prefix: str) -> Mapping[str, str]:
    if isinstance(section, Choice):
        kind = MODEL_ROLES.get(prefix[:-1].rpartition(".")[2])
        is_named = kind and FAMILY in section.given and "_target_" not in section.given
        cls = resolve(all_presets(spec.presets), kind, section, prefix)[0] if kind and is_named else object
        return OF_A_CHOICE | descriptions(cls)
    is_first_system = not prefix.startswith("system.") or prefix == f"system.{next(iter(spec.system))}."
    return descriptions(type(section)) if isinstance(section, BaseModel) and is_first_system else {}


def key_reference() -> str:
    config = load_config([]).model_dump(mode="json")
    config["store"], config["chunks"]["tokenizer"] = "store", "auto"  # as they are before they are resolved
    config["crawl"]["path"], config["reproduce"]["downloads"] = "crawl", "downloads"
    sections = [_table("Top level", "", _rows(RunSpec, config, "", nested=False))]
    for name, field in RunSpec.model_fields.items():
        if is_section(field.annotation):
            rows = _rows(field.annotation, config[name], f"{name}.")
            sections.append(_table(f"`{name}`", descriptions(RunSpec)[name], rows))
    system = {name: value for name, value in defaults(SystemSpec).items() if name not in SHARED_SECTIONS}
    shared = f"A system may also change {', '.join(f'`{name}`' for name in SHARED_SECTIONS)} and `encoder` for itself."
    sections.append(_table("`system.NAME`", shared, _rows(SystemSpec, system, "", nested=False)))
    return "\n".join([PREAMBLE, *sections, *map(_model_table, dict.fromkeys(MODEL_ROLES.values()))])


def _rows(
    spec: type[BaseModel],
    values: Mapping[str, Any],
    prefix: str,
    *,
    nested: bool = True,
) -> Iterator[tuple[str, str, str]]:
    """A role lists only the keys in which it differs from the reader."""
    is_role = prefix[:-1] in ROLES
    plain = RunSpec.model_fields["helper"].default.model_dump(mode="json")
    if is_role:
        yield f"{prefix}*", "", "The keys of a chat model, as under `reader`. Without a `model`, it is the reader's."
    for name, field in spec.model_fields.items():
        if is_section(field.annotation):
            yield from _rows(field.annotation, values[name], f"{prefix}{name}.") if nested else ()
        elif name in values and not (is_role and name in plain and plain[name] == values[name]):
            is_short = not isinstance(values[name], dict) or not values[name]
            yield prefix + name, _default(values[name]) if is_short else "", descriptions(spec)[name]


def _default(value: Any) -> str:
    text = value if isinstance(value, str) and value else json.dumps(value)
    return f"`{text}`" if len(text) < 45 and "|" not in text else ""


def _model_table(kind: str) -> str:
    presets, families = all_presets(), dict[tuple[str, str], list[str]]()
    for family in presets[kind]:
        cls, _ = resolve(presets, kind, Choice.model_validate(family), kind)
        for name in parameters_of(cls):
            families.setdefault((name, descriptions(cls)[name]), []).append(f"`{family}`")
    rows = [
        (name, "all" if len(of) == len(presets[kind]) else ", ".join(of), text) for (name, text), of in families.items()
    ]
    intro = f"These go under `models.{kind}` and `models.text_{kind}`, beside the `family` that has them."
    return _table(f"Settings of each {kind}", intro, iter(sorted(rows)), "Families")


def _table(title: str, intro: str, rows: Iterator[tuple[str, str, str]], middle: str = "Default") -> str:
    lines = [f"| `{key}` | {default} | {text} |" for key, default, text in rows]
    return "\n".join(
        [f"## {title}", "", *([intro, ""] if intro else []), f"| Key | {middle} | |", "|---|---|---|", *lines, ""]
    )
