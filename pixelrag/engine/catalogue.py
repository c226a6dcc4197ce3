"""From the way that a config names a component to the component."""

import difflib
import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError, model_serializer, model_validator

from pixelrag.engine.components import Component, adapt, make, parameters_of
from pixelrag.types import Spec, UserError

C = TypeVar("C", bound=Component)
TARGET, FAMILY = "_target_", "family"
Presets = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""By kind and short name, a `_target_` with its arguments."""
ARGUMENTS = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class MissingTargetError(UserError):
    pass


class Choice(Spec):
    """A short name, or a mapping of arguments that has a `_target_` or a short name as its `family`."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _names_a_class(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.keys() & {TARGET, FAMILY}:
            raise ValueError(f"needs a {TARGET}, or a short name as its {FAMILY}")
        return {FAMILY: given} if isinstance(given, str) else given

    @model_serializer
    def as_written(self) -> Any:
        return self.given[FAMILY] if self.given.keys() == {FAMILY} else self.given

    @property
    def given(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def __str__(self) -> str:
        return str(self.given.get(TARGET) or self.given[FAMILY])


def named(name: str, **arguments: Any) -> Choice:
    return Choice.model_validate({FAMILY: name, **arguments})


def resolve(presets: Presets, kind: str, choice: Choice, setting: str) -> tuple[type, dict[str, Any]]:
    """The class, and the arguments that the choice and its preset give it."""
    arguments = choice.given
    if TARGET not in arguments:
        if (name := str(arguments.pop(FAMILY))) not in presets.get(kind, {}):
            known = ", ".join(presets.get(kind, ()))
            own = f"{{{TARGET}:{name if '.' in name else 'MODULE.CLASS'}}}"
            raise UserError(f"{setting}: there is no {kind} {name}. Choose from: {known}, or name a class as '{own}'.")
        arguments = {**presets[kind][name], **arguments}
    target = str(arguments.pop(TARGET, ""))
    try:
        return pkgutil.resolve_name(target), arguments
    except (ImportError, AttributeError, ValueError) as error:
        raise MissingTargetError(
            f"{setting}: the {TARGET} {target} cannot be found ({error}). Install its package, or add its folder to "
            "PYTHONPATH, as in `export PYTHONPATH=$PWD`."
        ) from error


def checked_arguments(cls: type, arguments: Mapping[str, Any], setting: str) -> dict[str, Any]:
    """Each is held to its parameter's annotation."""
    parameters, checked = parameters_of(cls), {}
    function = cls.__init__ if inspect.isclass(cls) else cls
    takes_any = inspect.isfunction(function) and inspect.getfullargspec(function).varkw
    for name, value in arguments.items():
        if name not in parameters and not takes_any:
            close = "".join(
                f" Did you mean {setting}.{other}?" for other in difflib.get_close_matches(name, parameters, 1)
            )
            known = ", ".join(parameters) or "none"
            raise UserError(f"Unknown config key {setting}.{name}.{close} The settings of {cls.__name__} are: {known}.")
        try:
            [checked[name]] = _validator(cls, name).validate_python([value])
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]["msg"].removeprefix("Value error, ")
            raise UserError(f"{setting}.{name}: {problem}.") from None
    return checked


@cache
def _validator(cls: type, name: str) -> TypeAdapter[Any]:
    parameter = parameters_of(cls).get(name)
    is_typed = parameter and parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str)
    annotation: Any = parameter.annotation if parameter and is_typed else Any
    return TypeAdapter(tuple[annotation], config=ARGUMENTS)  # only a container may be given a config


@dataclass(frozen=True)
class Catalogue:
    presets: Presets = field(repr=False)
    cache: Path

    def create(self, kind: type[C], choice: Choice, setting: str, /, **offered: Any) -> C:
        """A setting that has no default, and that the choice does not give, is taken from what is `offered`.

        An offered function is called for its value, so that only a component that needs a stage depends on it.
        """
        cls, given = resolve(self.presets, kind.kind, choice, setting)
        arguments = checked_arguments(cls, given, setting)
        for name, parameter in parameters_of(cls).items():
            if name not in arguments and parameter.default is parameter.empty:
                if name not in offered:
                    raise UserError(f"{setting}: {cls.__name__} needs the argument {name}.")
                arguments[name] = offered[name]() if isinstance(offered[name], FunctionType) else offered[name]
        is_component = inspect.isclass(cls) and issubclass(cls, Component)
        if is_component and (other := getattr(cls, "kind", None)) != kind.kind:
            raise UserError(f"{setting}: {cls.__name__} is of the kind {other}, and not {kind.kind}.")
        if absent := sorted(getattr(cls, "__abstractmethods__", ())) or _lacking(cls, kind, is_component):
            raise UserError(f"{setting}: the {kind.kind} {cls.__name__} needs the methods {' and '.join(absent)}.")
        try:
            return make(cls, arguments, self.cache) if is_component else adapt(kind, cls, arguments, self.cache)
        except ValueError as error:
            raise UserError(f"{setting}: {error}.") from None


def _lacking(cls: type, kind: type, is_component: bool) -> list[str]:
    wanted = getattr(kind, "__abstractmethods__", ()) if inspect.isclass(cls) and not is_component else ()
    return sorted(name for name in wanted if not any(name in vars(base) for base in cls.__mro__))
