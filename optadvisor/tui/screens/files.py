"""Finding a script or a model file, in a tree or by its path."""

from collections.abc import Iterable
from contextlib import suppress
from os.path import expanduser, isdir
from pathlib import Path
from typing import ClassVar

from rich.text import Text, TextType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import DirectoryTree, Input

from optadvisor.errors import InputError
from optadvisor.terminal.text import plain
from optadvisor.tui.frame import Dialog, Keys, button, field


class _PythonFiles(DirectoryTree):
    ICON_NODE, ICON_NODE_EXPANDED, ICON_FILE = "▸ ", "▾ ", "  "

    def filter_paths(self, paths: Iterable[Path]) -> Iterable[Path]:
        visible = (path for path in paths if not path.name.startswith((".", "__")))
        return [path for path in visible if path.suffix == ".py" or isdir(path)]  # noqa: PTH112

    def process_label(self, label: TextType) -> Text:
        return Text(plain(label).replace("\n", " "))


class FileDialog(Dialog[Path]):
    HEADING = "Open a training script or a model file"
    AUTO_FOCUS = "DirectoryTree"
    BINDINGS: ClassVar[Keys] = [Binding("backspace", "up", "Up a folder")]

    def body(self) -> ComposeResult:
        yield field("Path", "path", hint="type a file or a folder, or pick below")
        yield _PythonFiles(Path.cwd())

    def buttons(self) -> ComposeResult:
        yield button("Up a folder (backspace)", "up")
        yield button("Cancel", "back")

    def on_directory_tree_file_selected(self, event: DirectoryTree.FileSelected) -> None:
        self.close(event.path)

    def on_input_submitted(self) -> None:
        tree = self.query_one(DirectoryTree)
        path = Path(tree.path, expanduser(self.typed("path")))  # noqa: PTH111
        with suppress(OSError):
            if path.is_file():
                self.close(path)
                return
            if path.is_dir():
                self._show(path.resolve())
                return
        self.fail(InputError(f"There is no file or folder {path}."))

    def action_up(self) -> None:
        self._show(Path(self.query_one(DirectoryTree).path).parent)

    def _show(self, folder: Path) -> None:
        self.say("fault", "")
        self.query_one(Input).clear()
        self.query_one(DirectoryTree).focus().path = folder
