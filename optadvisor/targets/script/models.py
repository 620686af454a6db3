"""Finding the model behind an optimizer's parameters, which gives them names."""

import gc
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from optadvisor.targets.script.lines import users_variables


class Parts(nn.Module):
    """Modules and loose tensors that are trained together."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self._modules, *self._parameters)

    def get_parameter(self, target: str) -> nn.Parameter:
        return dict(self.named_parameters())[target]  # a loose tensor need not be a Parameter


def outermost_modules() -> list[nn.Module]:
    """Of all that are alive."""
    alive = [
        each for each in gc.get_objects() if issubclass(type(each), nn.Module) and "_modules" in vars(each)
    ]
    inner = {id(child) for module in alive for child in module.children()}
    return [module for module in alive if id(module) not in inner]


def model_of(weights: Sequence[Tensor], known: nn.Module | None) -> nn.Module:
    """The module that holds them all, or else several, named after the script's variables."""
    left = {id(weight): weight for weight in weights}
    if known is not None and left.keys() <= _held(known):
        return _unwrapped(known)
    variables = {id(value): name for name, value in reversed(list(users_variables()))}
    parts = Parts()
    for module in sorted(outermost_modules(), key=lambda each: -len(left.keys() & _held(each))):
        if left.keys() & (held := _held(module)):
            if left.keys() <= held and not parts._modules:
                whole = [each for each in module.modules() if variables.get(id(each)) == "model"]
                return _unwrapped(next((each for each in whole if _held(each) == held), module))
            parts._modules[_free(variables.get(id(module), type(module).__name__), parts)] = _unwrapped(
                module
            )
            left = {key: weight for key, weight in left.items() if key not in held}
    for key, weight in left.items():
        parts._parameters[_free(variables.get(key, "tensor"), parts)] = weight  # type: ignore[assignment]
    return parts


def _held(module: nn.Module) -> set[int]:
    return set(map(id, module.parameters()))


def _free(name: str, parts: Parts) -> str:
    return _free(f"{name}_", parts) if hasattr(parts, name) else name


def _unwrapped(module: nn.Module) -> nn.Module:
    if isinstance(module, DistributedDataParallel | nn.DataParallel):
        return _unwrapped(module.module)
    compiled = module._modules.get("_orig_mod")
    return module if compiled is None else _unwrapped(compiled)
