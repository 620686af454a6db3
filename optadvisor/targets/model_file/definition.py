"""Loading a model file as a script would be, and checking the names that it defines."""

import hashlib
import importlib.machinery
import importlib.util
import io
import os
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch

from optadvisor.errors import InputError
from optadvisor.files import is_users
from optadvisor.targets.faults import blame
from optadvisor.targets.profile import Loop
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import MOST_STEPS, Source

REQUIRED = {
    "make_model": "make_model(), which returns an nn.Module",
    "train_dataloader": "train_dataloader(), which returns batches or a Dataset",
    "compute_loss": "compute_loss(model, batch), which returns a scalar",
}
OPTIONAL = ("val_dataloader", "evaluate", "configure_optimizers", "param_groups", "candidates")
AUTOCAST_DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Definition:
    make_model: Callable[[], Any]
    train_dataloader: Callable[[], Any]
    compute_loss: Callable[[torch.nn.Module, Any], Any]
    val_dataloader: Callable[[], Any] | None
    evaluate: Callable[[torch.nn.Module, Sequence[Any]], Any] | None
    configure_optimizers: Callable[[torch.nn.Module, int], Any] | None
    param_groups: Callable[[torch.nn.Module], Any] | None
    candidates: Callable[[torch.nn.Module], Any] | None
    steps: int | None
    maximize: bool
    loop: Loop


def read_definition(names: Mapping[str, Any], origin: str) -> Definition:
    for name, description in REQUIRED.items():
        if names.get(name) is None:
            raise InputError(f"{origin} does not define {description}. `optadvisor init` writes an example.")
    functions: dict[str, Any] = {name: names.get(name) for name in (*REQUIRED, *OPTIONAL)}
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise InputError(f"{name} in {origin} must be a function, not a {type(function).__name__}.")
    if names.get("MAXIMIZE") not in (None, True, False):
        raise InputError(f"MAXIMIZE must be True or False, not {names['MAXIMIZE']!r}.")
    if names.get("MAXIMIZE") and not functions["evaluate"]:
        raise InputError("MAXIMIZE applies to the score from evaluate(model, batches), which is not defined.")
    loop = Loop(
        accumulate=_count(names, "ACCUMULATE", 4096) or 1,
        clip_grad_norm=_clipping_norm(names.get("CLIP_GRAD_NORM")),
        autocast=_autocast_name(names.get("AUTOCAST")),
    )
    steps = _count(names, "STEPS", MOST_STEPS)
    return Definition(**functions, steps=steps, maximize=bool(names.get("MAXIMIZE")), loop=loop)


def _count(names: Mapping[str, Any], name: str, most: int) -> int | None:
    value = names.get(name)
    if value is None:
        return None
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or not 1 <= value <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)


def _clipping_norm(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < float("inf")):
        raise InputError(f"CLIP_GRAD_NORM must be a number above 0, or None, not {value!r}.")
    return None if value is None else float(value)


def _autocast_name(value: Any) -> str | None:
    name = str(value).removeprefix("torch.")
    if value is None or value is False or name == "float32":
        return None
    if name not in AUTOCAST_DTYPES:
        raise InputError(f"AUTOCAST must be torch.bfloat16, torch.float16 or None, not {value!r}.")
    return name


_imported: set[str] = set()  # the user's modules that the last loading brought in


def run_model_file(source: Source) -> dict[str, Any]:
    """Run the file's top level, but not its `__main__` block, and return its names.

    The user's own modules run afresh too, since they may hold state. Libraries stay loaded.
    """
    forget_model_file()
    before = set(sys.modules)
    try:
        return _run(source)
    finally:
        files = {
            name: getattr(sys.modules[name], "__dict__", {}).get("__file__")
            for name in set(sys.modules) - before
        }
        _imported.update(name for name, file in files.items() if is_users(file) and str(file).endswith(".py"))


def model_modules() -> set[str]:
    """The names of the model file and of the user's modules that it brought in."""
    return _imported & sys.modules.keys()


def forget_model_file() -> None:
    while _imported:
        sys.modules.pop(_imported.pop(), None)


def _run(source: Source) -> dict[str, Any]:
    path = code_path(source.path)
    # Under its own name, so that a spawned loader worker can import its classes again.
    name = path.stem if path.stem not in sys.modules else f"_model_file_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    module.__file__ = str(source.path)  # data beside the file stays there, even where the code was shipped
    sys.argv = [str(source.path), *source.arguments]
    sys.path[:] = [str(path.parent), *(entry for entry in sys.path if entry != str(path.parent))]
    if Path(source.folder).is_dir():
        os.chdir(source.folder)
    complaints = _Tee()
    try:
        # Compiled from the text each time: cached bytecode can miss an edit made within a second.
        with blame(f"Loading {source.name}"), redirect_stderr(complaints):
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except InputError as error:
        if isinstance(error.__cause__, SystemExit) and complaints.last_line:  # argparse says why there
            raise InputError(f"{error} It said: {complaints.last_line}") from error
        raise
    return vars(module)


class _Tee(io.TextIOWrapper):
    """Standard error, remembering its last line."""

    last_line = ""

    def __init__(self) -> None:
        super().__init__(io.FileIO(2, "w", closefd=False), "utf-8", "replace", write_through=True)

    def write(self, text: str) -> int:
        self.last_line = text.strip().rpartition("\n")[2] or self.last_line
        return super().write(text)


def code_digest(path: Path) -> str:
    """A fingerprint of the model file, and of the modules from its folder that were imported."""
    path = code_path(path)
    imported = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    ours = Path(__file__).parents[1]
    beside = {
        file
        for file in (Path(name) for name in imported if isinstance(name, str) and "-packages" not in name)
        if file.is_relative_to(path.parent) and not file.is_relative_to(sysconfig.get_path("stdlib"))
        if file.is_file() and not file.is_relative_to(ours)
    }
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted({path, *beside}))).hexdigest()[:16]


def stated_scales(definition: Definition, model: torch.nn.Module) -> dict[int, float]:
    """By `id`, the parameters that `param_groups` lists, with their scales."""
    if definition.param_groups is None:
        return {}
    known = {id(parameter) for parameter in model.parameters()}
    scales: dict[int, float] = {}
    with blame("param_groups"):
        for group in definition.param_groups(model):
            if (
                not isinstance(group, dict)
                or "params" not in group
                or set(group) - {"params", "lr_scale", "name"}
            ):
                raise InputError(
                    "param_groups must return dicts of `params` and `lr_scale`, and no other keys."
                )
            scale = float(group.get("lr_scale", 1))
            if not 0 < scale < float("inf"):
                raise InputError(f"param_groups gave lr_scale {scale}. It must be above 0; freeze the rest.")
            members = [group["params"]] if isinstance(group["params"], torch.Tensor) else group["params"]
            for parameter in members:
                if id(parameter) not in known or id(parameter) in scales:
                    raise InputError("param_groups must list parameters of the model it is given, each once.")
                scales[id(parameter)] = scale
    return scales
