"""Definitions copied from our own source, with all that they use, so that an export stands alone.

The source is read as text, because importing it would import torch.
"""

import ast
import symtable
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

PACKAGE = "optadvisor"

Import = tuple[str, str]  # a module, and a name in it or "" for the module itself


@dataclass(frozen=True)
class Definition:
    module: str
    line: int
    text: str  # with the comments above it
    is_assignment: bool


@dataclass(frozen=True)
class Embedded:
    imports: frozenset[Import]
    code: str


def embedded(*names: str) -> Embedded:
    """Each name is "module:name". The definitions come in an order in which they can be run."""
    imports: set[Import] = set()
    needed: set[Definition] = set()

    def need(module: str, name: str) -> None:
        found = _names_in(module).get(name)
        if isinstance(found, Definition):
            if found not in needed:
                needed.add(found)
                for used in _globals_in(symtable.symtable(found.text, module, "exec")):
                    need(module, used)
        elif found and _is_ours(found[0]):
            need(*found)
        elif found:
            imports.add(found)

    order: list[str] = []
    for module, _, name in (each.partition(":") for each in names):
        if name not in _names_in(module):
            raise LookupError(f"{module} has no {name}.")
        need(module, name)
        order += _import_order(module)
    code, before = "", None
    for each in sorted(needed, key=lambda each: (order.index(each.module), each.line)):
        are_close = before and before.is_assignment and each.is_assignment
        code, before = code + ("\n" if are_close else "\n\n\n") + each.text, each
    return Embedded(frozenset(imports), code.lstrip())


def import_lines(imports: Iterable[Import]) -> str:
    """The standard library's first, and then the others."""
    blocks: tuple[list[str], list[str]] = [], []
    by_module: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for module, name in sorted(set(imports)):
        by_module[bool(name), module].append(name)
    for (is_from, module), names in sorted(by_module.items()):
        line = f"from {module} import {', '.join(names)}" if is_from else f"import {module}"
        blocks[module.partition(".")[0] not in sys.stdlib_module_names].append(line)
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


@cache
def _names_in(module: str) -> dict[str, Definition | Import]:
    path = module.split(".")[1:]
    file = files(PACKAGE).joinpath("/".join(path) + ".py")
    text = (file if file.is_file() else files(PACKAGE).joinpath(*path, "__init__.py")).read_text("utf-8")
    lines, start = text.splitlines(), 0
    found: dict[str, Definition | Import] = {}
    for node in ast.parse(text).body:
        end = node.end_lineno or node.lineno
        if isinstance(node, ast.Import):
            found |= {alias.name: (alias.name, "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {alias.name: (node.module or "", alias.name) for alias in node.names}
        else:
            own = "\n".join(lines[start:end]).strip()
            definition = Definition(module, start, own, isinstance(node, ast.Assign | ast.AnnAssign))
            symbols = symtable.symtable(own, module, "exec").get_symbols()
            found |= {symbol.get_name(): definition for symbol in symbols if symbol.is_assigned()}
        start = end
    return found


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for inner in scope.get_children():
        yield from _globals_in(inner)


@cache
def _import_order(module: str) -> tuple[str, ...]:
    imported = (found[0] for found in _names_in(module).values() if isinstance(found, tuple))
    earlier = (each for name in imported if _is_ours(name) for each in _import_order(name))
    return tuple(dict.fromkeys([*earlier, module]))
