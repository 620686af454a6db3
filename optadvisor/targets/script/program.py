"""Running the user's program as `python` would."""

import ast
import importlib.util
import os
import runpy
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from optadvisor import isolation
from optadvisor.files import is_users
from optadvisor.targets.recognition import module_file
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import Source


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
    """Import the libraries that open the script, before which none of its own code can have run."""
    path = code_path(source.path)
    if source.module and "." in source.module:  # its package comes first
        return
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # or asking for a GPU would forbid forking
    with suppress(Exception):  # the script meets the same error, at its own line
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            if not isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "level", 0):
                return
            names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            if not all(_is_library(str(name).partition(".")[0], path.parent) for name in names):
                return
            exec(compile(ast.Module([node], []), "<imports>", "exec"), {})


def _is_library(name: str, folder: Path) -> bool:
    spec = None if module_file(name, [str(folder)]) else importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None and not (spec.has_location and is_users(spec.origin))


def be_a_group_of_one() -> None:
    """What `torchrun` sets for one process."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
