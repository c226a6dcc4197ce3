"""Which code made a result: ours by its commit, and a user's by its source."""

import ast
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pixelrag.engine.keys import checksum, digest, digest_bytes

PACKAGE = Path(__file__).parent.parent
SOURCE_SUFFIXES = (".py", ".js", ".jinja")


class Code(BaseModel, frozen=True):
    commit: str | None = None
    dirty: bool | None = None
    """Whether the package's files differed from that commit."""
    digest: str | None = None
    """Of the package's source. It tells two edits apart, and installations that know no commit."""

    def __str__(self) -> str:
        if self.commit is None:
            return f"source {self.digest[:7]}" if self.digest else "a release that recorded no commit"
        return f"commit {self.commit[:7]}" + (f" with edits ({(self.digest or '')[:7]})" if self.dirty else "")


@cache
def running_code() -> Code:
    sources = sorted(path for path in PACKAGE.rglob("*") if path.suffix in SOURCE_SUFFIXES)
    content = digest([[path.relative_to(PACKAGE).as_posix(), checksum(path)] for path in sources])
    if _git("ls-files", "__init__.py"):  # an environment may lie within a repository that is not ours
        return Code(commit=_git("rev-parse", "HEAD"), dirty=bool(_git("status", "--porcelain", ".")), digest=content)
    origins = (found.read_text("direct_url.json") for found in metadata.distributions(name="pixelrag-lab"))
    return Code(commit=json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id"), digest=content)


def _git(*arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        return subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def is_built_in(cls: object) -> bool:
    return str(getattr(cls, "__module__", "")).partition(".")[0] == "pixelrag"


@cache
def class_identity(cls: Any) -> str:
    """Its name and version. For a user's class, also its source and that of what it imports from beside it."""
    name = f"{cls.__qualname__}@{getattr(cls, 'version', 1)}"
    if is_built_in(cls):
        return name
    bases = [base for base in getattr(cls, "__mro__", [cls]) if not is_built_in(base)]
    packages = {base.__module__ for base in bases if base.__module__.partition(".")[0] not in sys.stdlib_module_names}
    # Only versions that are stated, so that a release may rearrange our classes without orphaning a user's indexes.
    ours = filter(is_built_in, getattr(cls, "__mro__", ()))
    versions = [base.version for base in ours if "version" in vars(base)]
    return f"{cls.__module__}.{name}/{digest([versions, [_source_digest(module) for module in sorted(packages)]])}"


def _source_digest(module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or not file.endswith(".py"):
        return module
    path = Path(file)
    root = path.parents[module.count(".") + (path.name == "__init__.py")]
    is_installed = root.name in ("site-packages", "dist-packages")
    if is_installed and (versions := _library_versions(module)):
        return digest([versions, checksum(path)])
    sources, waiting = dict[str, str](), [(module, path)]
    while waiting:
        name, path = waiting.pop()
        if name not in sources:
            sources[name] = digest_bytes(text := path.read_bytes())
            for imported in _imports(text, name if path.name == "__init__.py" else name.rpartition(".")[0]):
                top, place = imported.partition(".")[0], root.joinpath(*imported.split("."))
                if imported and top != "pixelrag" and (not is_installed or top == module.partition(".")[0]):
                    files = (place / "__init__.py", place.with_suffix(".py"))
                    waiting += [(imported, found) for found in files if found.is_file()]
    return digest(sources)


def _library_versions(module: str) -> list[str]:
    """A library from an index, such as torch, is known by its version. Reading all that it imports would be slow."""
    found = metadata.distributions(name=module.partition(".")[0])
    return [library.version for library in found if not library.read_text("direct_url.json")]


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            origin = ".".join(filter(None, [anchor, node.module]))
            yield from (origin, *(f"{origin}.{alias.name}".lstrip(".") for alias in node.names))
