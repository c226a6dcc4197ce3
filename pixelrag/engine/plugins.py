"""A user's own class or function, named in the config by `_target_`."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from pixelrag.engine.inputs import Input
from pixelrag.engine.keys import checksum, digest
from pixelrag.types import Spec, UserError


class Target(Spec):
    """As in Hydra, the other keys are the arguments that it is called with."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    target: str = Field(alias="_target_", pattern=r"^\w+(\.\w+)+$")


@dataclass(frozen=True, eq=False)
class Plugin(Input):
    """Its identity covers its arguments and its module's source, so an edit rebuilds what it made."""

    spec: Target

    def __str__(self) -> str:
        return self.spec.target

    @cached_property
    def _identity(self) -> str | None:
        try:
            found = find_spec(self.spec.target.rpartition(".")[0])
        except ImportError:
            return None
        if not (found and found.origin):
            return None
        # A package's __init__ may only pass the name on.
        module = Path(found.origin)
        sources = sorted(module.parent.rglob("*.py")) if found.submodule_search_locations else [module]
        return digest([self.spec.model_dump(), list(map(checksum, sources))])

    def identity(self) -> str | None:
        return self._identity

    def obtain(self) -> None:
        raise UserError(
            f"_target_: the module of {self} cannot be found. Install its package, or add it to PYTHONPATH."
        )

    def instantiate(self) -> Any:
        try:
            return pkgutil.resolve_name(self.spec.target)(**self.spec.model_extra or {})
        except (ImportError, AttributeError, TypeError) as error:
            raise UserError(f"_target_: {self} cannot be built: {error}") from error
