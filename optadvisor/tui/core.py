"""Every slow call that the screens make, in one place. Each blocks, so each is made from a thread."""

from dataclasses import dataclass
from threading import Event

from optadvisor.events import Listener
from optadvisor.execution.devices import local_workers, parse_devices
from optadvisor.report.advice import Advice
from optadvisor.report.preview import Preview, preview, understood
from optadvisor.request import Priority, Request
from optadvisor.session.events import Verifying
from optadvisor.session.runner import Session, rank
from optadvisor.session.verification import plan_verification
from optadvisor.store.run import StoredRun
from optadvisor.store.runs import RunSummary, list_runs, open_run
from optadvisor.targets.source import Source
from optadvisor.tui.draft import Checked


@dataclass(frozen=True)
class Outcome:
    advice: Advice
    is_finished: bool


class Core:
    def session(self, listener: Listener, stop: Event, cluster: str) -> Session:
        return Session(listener, stop, cluster or None)

    def check(self, source: Source, device: str, stop: Event) -> Checked:
        parse_devices(device)
        return Checked(source, Session(stop=stop).check(source, device or None), device)

    def understood(self, checked: Checked) -> dict[str, list[str]]:
        return understood(checked.profile, local_workers(checked.profile, checked.device))

    def preview(self, request: Request, checked: Checked) -> Preview:
        return preview(request, checked.profile, local_workers(checked.profile, checked.device))

    def open(self, run: str) -> StoredRun:
        return open_run(run)

    def runs(self) -> list[RunSummary]:
        return list_runs()

    def outcome(self, run: str) -> Outcome | None:
        """None where the run has no advice yet."""
        stored = open_run(run)
        advice = stored.advice()
        return Outcome(advice, stored.is_finished) if advice else None

    def verification(self, run: str, option: str) -> Verifying:
        return plan_verification(open_run(run), option)

    def rank(self, run: str, priority: Priority) -> Advice:
        return rank(open_run(run), priority)
