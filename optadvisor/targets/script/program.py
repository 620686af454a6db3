"""Running the user's program as `python` would."""

import ast
import importlib.util
import os
import re
import runpy
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from optadvisor import isolation
from optadvisor.files import is_users
from optadvisor.targets.recognition import module_file
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import Source

# What may change how a library imports. A call by a plain name, such as `set_up()`, may do any of it.
PREPARES = re.compile(r"environ|putenv|dotenv|sys\.path|sys\.modules|\.use\(|^\w+\(")


def run_script(source: Source) -> None:
    path, name = code_path(source.path), isolation.name_inside(source.path)
    sys.argv = [str(name), *source.arguments]
    sys.path.insert(0, source.folder if source.module else str(path.parent))
    if source.module:
        runpy.run_module(source.module, run_name="__main__", alter_sys=True)
        return
    # Not by `runpy`, which takes `__main__` away before the script's threads and exit handlers are done with it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(name)
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(main))


def import_ahead(source: Source) -> None:
    """Import the script's libraries here, so that each fork has them, unless its own code prepares for them."""
    path = code_path(source.path)
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # or asking for a GPU would forbid forking
    with suppress(Exception):  # the script meets the same error, at its own line
        for statement in _library_imports(path, Path(source.folder) if source.module else path.parent, set()):
            if statement is None:
                return
            exec(compile(ast.Module([statement], []), "<imports>", "exec"), {})


def _library_imports(path: Path, folder: Path, seen: set[Path]) -> Iterator[ast.stmt | None]:
    """In the order in which they run, through the user's own modules. None where a later one may differ."""
    seen.add(path)
    for node in ast.parse(path.read_bytes()).body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            if not isinstance(node, ast.FunctionDef | ast.ClassDef) and PREPARES.search(ast.unparse(node)):
                yield None
            continue
        names = (
            [node.module or ""] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
        )
        base = path.parents[node.level - 1] if isinstance(node, ast.ImportFrom) and node.level else folder
        parts = [name.split(".") for name in names]
        own = [
            module_file(".".join(each[: end + 1]), [str(base)]) for each in parts for end in range(len(each))
        ]
        for file in own:
            if file and file.suffix == ".py" and file not in seen:
                yield from _library_imports(file, folder, seen)
        if not any(own) and base == folder and all(_is_library(each[0]) for each in parts):
            yield node


def _is_library(name: str) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None and not (spec.has_location and is_users(spec.origin))


def be_a_group_of_one() -> None:
    """What `torchrun` sets for one process."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
