"""A progress bar on stderr, or in a notebook's cell."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from optadvisor.events import Event, Listener, Progress
from optadvisor.wording import duration

SECONDS_BETWEEN_LOG_LINES = 15
BAR_WIDTH, LINE_WIDTH = 24, 100


def _remarks(event: Progress) -> str:
    left = "" if event.seconds_left is None else f"about {duration(event.seconds_left)} left"
    return f"{event.detail}  {left}".strip()


def _in_words(event: Progress) -> str:
    return f"{event.done:4.0%} {event.stage}  {_remarks(event)}".rstrip()


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """Yield a listener that draws `Progress` events: as a bar, or as a few lines where stderr is a log."""
    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_jupyter:  # Rich's own bar would need ipywidgets there
        with _cell_bar() as redraw:
            yield redraw
        return
    if not console.is_terminal:
        yield _log_lines(console)
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1, left="")

        def draw(event: Event) -> None:
            if isinstance(event, Progress):
                bar.update(task, description=event.stage, completed=event.done, left=_remarks(event))

        yield draw


@contextmanager
def _cell_bar() -> Iterator[Listener]:
    cell = sys.stdout

    def redraw(event: Event) -> None:
        if isinstance(event, Progress):
            bar = ("█" * round(BAR_WIDTH * event.done)).ljust(BAR_WIDTH, "░")
            cell.write(f"\r{bar} {_in_words(event)}".ljust(LINE_WIDTH))

    try:
        yield redraw
    finally:
        cell.write("\r".ljust(LINE_WIDTH) + "\r")


def _log_lines(console: Console) -> Listener:
    stage, printed_at = "", 0.0

    def log(event: Event) -> None:
        nonlocal stage, printed_at
        if not isinstance(event, Progress):
            return
        if event.stage != stage or time.monotonic() - printed_at > SECONDS_BETWEEN_LOG_LINES:
            stage, printed_at = event.stage, time.monotonic()
            console.print(_in_words(event), soft_wrap=True)

    return log
