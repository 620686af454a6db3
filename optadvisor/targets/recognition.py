"""Whether a file is a model file or a training script, read from its syntax tree. Nothing is run."""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

REQUIRED = {
    "make_model": "make_model(), which returns an nn.Module",
    "train_dataloader": "train_dataloader(), which returns batches or a Dataset",
    "compute_loss": "compute_loss(model, batch), which returns a scalar",
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BINDS_UNSEEN = {"exec", "globals", "locals", "vars", "setattr"}


@dataclass
class Outline:
    """What importing a file would do. Its `__main__` block is no part of that."""

    names: dict[str, ast.AST] = field(default_factory=dict)  # each with what it is bound to
    called: set[str] = field(default_factory=set)  # directly, or through the file's own functions
    binds_unseen: bool = False
    hands_over: bool = False  # a statement such as `main()`, whose work may be anywhere
    has_main: bool = False

    @property
    def trains(self) -> bool:
        return bool(self.called & {"backward", "fit", "step"})

    @property
    def missing(self) -> list[str]:
        return [name for name in REQUIRED if name not in self.names]

    @property
    def is_model_file(self) -> bool:
        if self.missing:
            return self.binds_unseen and not (self.trains or self.hands_over or self.has_main)
        # A model file may fit a scaler or train a teacher as it loads, but not its own model.
        holds_a_loader = isinstance(self.names["train_dataloader"], ast.Call | ast.Subscript)
        return not ("compute_loss" in self.called and self.trains) and not (
            holds_a_loader and (self.trains or self.hands_over or self.has_main)
        )

    @property
    def does_nothing(self) -> bool:
        return not (self.called or self.has_main)


def outline(path: Path, seen: frozenset[Path] = frozenset(), folder: Path | None = None) -> Outline:
    found, folder = Outline(), folder or path.parent
    tree = ast.parse(path.read_bytes())
    for node, parent in _run_on_import(tree):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            _take_all(found, _starred_file(node, path, folder), seen | {path}, folder)
        elif isinstance(node, ast.alias):
            found.names[node.asname or node.name] = node
        elif isinstance(node, _DEFINITIONS):
            found.names[node.name] = node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.names[node.id] = getattr(parent, "value", None) or node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            found.names.pop(node.id, None)
        elif isinstance(node, ast.Call):
            _follow(node, found)
            name = getattr(node.func, "id", None)
            found.binds_unseen |= name in _BINDS_UNSEEN
            found.hands_over |= isinstance(parent, ast.Expr) and name not in {None, "print", *_BINDS_UNSEEN}
        found.has_main |= _is_main_guard(node)
    return found


def _is_main_guard(node: ast.AST) -> bool:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and any(guard in ast.unparse(node.test) for guard in guards)


def _run_on_import(parent: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    children = parent.orelse if isinstance(parent, ast.If) and _is_main_guard(parent) else None
    for node in ast.iter_child_nodes(parent) if children is None else children:
        yield node, parent
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            yield from _run_on_import(node)


def _follow(call: ast.Call, found: Outline) -> None:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
    # `trainer.train()` trains, where `model.train()` only sets a mode.
    if name == "train" and "trainer" in ast.unparse(call.func).lower():
        name = "fit"
    if name in found.called:
        return
    found.called.add(name)
    if isinstance(call.func, ast.Name) and isinstance(function := found.names.get(name), ast.FunctionDef):
        for node in ast.walk(function):
            if isinstance(node, ast.Call):
                _follow(node, found)


def module_file(name: str, places: Sequence[str]) -> Path | None:
    """Where an import would find it. No package on the way is imported."""
    origin = None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, list(places))
        if spec is None:
            return None
        origin, places = spec.origin, list(spec.submodule_search_locations or ())
    return Path(origin) if origin else None


def _starred_file(node: ast.ImportFrom, importer: Path, folder: Path) -> Path | None:
    places = [str(importer.parents[node.level - 1])] if node.level else [str(folder), *sys.path]
    return module_file(node.module or "__init__", places)


def _take_all(found: Outline, module: Path | None, seen: frozenset[Path], folder: Path) -> None:
    """`from module import *`."""
    if module is None:  # such as one that is found only once the file has changed `sys.path`
        found.binds_unseen = True
        return
    if module in seen or module.suffix != ".py":
        return
    try:
        other = outline(module, seen, folder)
    except (OSError, SyntaxError, ValueError):
        return  # running the file reports it, with the line
    found.names |= other.names
    if module.is_relative_to(folder) and "-packages" not in str(module):
        found.called |= other.called
        found.binds_unseen |= other.binds_unseen
        found.hands_over |= other.hands_over
