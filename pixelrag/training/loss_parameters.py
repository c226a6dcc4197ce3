"""What a loss learns beside the adapter, such as SigLIP's bias."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from pixelrag.training.losses import Loss
from pixelrag.types import UserError


def own_parameters(loss: Loss) -> dict[str, nn.Parameter | nn.Module]:
    """By attribute. Those in the class's body are copied first, or each training would start where the last ended."""
    owner = getattr(loss, "wrapped", loss)
    for name in dir(type(owner)):
        shared = inspect.getattr_static(type(owner), name)
        if _is_learned(shared) and getattr(owner, name) is shared:
            vars(owner)[name] = deepcopy(shared)
    found = {name: value for name, value in _attributes(owner).items() if _is_learned(value)}
    return found | ({"module": owner} if isinstance(owner, nn.Module) else {})


def _attributes(holder: object) -> Mapping[str, Any]:
    return getattr(holder, "__dict__", {})


def _is_learned(value: object) -> bool:
    return isinstance(value, nn.Parameter | nn.Module)


def refuse_untrained(loss: Loss, value: Tensor, inputs: Sequence[Tensor], trained: Iterable[Tensor]) -> None:
    """Follows the gradient of `value` back to the `inputs`, and refuses a weight on the way that no step would move."""
    known = set(map(id, trained))
    owner = getattr(loss, "wrapped", loss)
    # Any other plain tensor with a gradient is the loss's own working, as in a gradient penalty.
    attributes = {id(item) for holder in (owner, *type(owner).__mro__) for item in _attributes(holder).values()}
    seen, waiting = {None, *(tensor.grad_fn for tensor in inputs)}, [value.grad_fn]
    while waiting:
        if (node := waiting.pop()) in seen or node is None:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        if (leaf := getattr(node, "variable", None)) is None or id(leaf) in known:
            continue
        if isinstance(leaf, nn.Parameter) or id(leaf) in attributes:
            raise UserError(
                f"The loss {loss} uses a weight that would not be trained. Make it an `nn.Parameter` or a module in "
                "the class's body or in `__post_init__`, with `nn.ParameterList` for several. To keep it fixed, "
                "`detach` it."
            )
