"""Laying one config over another, as plain data."""

from typing import Any

Config = dict[str, Any]


def overlay(section: Any, changes: Any) -> Any:
    if not (isinstance(section, dict) and isinstance(changes, dict)) or "_target_" in changes:
        return changes
    return section | {name: overlay(section.get(name), change) for name, change in changes.items()}


def difference(section: Any, changed: Any) -> Any:
    """What `overlay` needs to make the one from the other."""
    if not (isinstance(section, dict) and isinstance(changed, dict)) or "_target_" in changed:
        return changed
    return {name: difference(section.get(name), own) for name, own in changed.items() if own != section.get(name)}
