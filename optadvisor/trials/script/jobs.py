"""The two jobs of a worker, for scripts and for a framework's objects."""

import atexit
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import psutil
import torch._dynamo  # noqa: F401  # which the first optimizer imports, in each process that has not

from optadvisor.catalog.cards import all_cards
from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.devices import find_device
from optadvisor.targets.profile import Profile
from optadvisor.targets.script.facts import Understanding
from optadvisor.targets.script.program import import_ahead
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.script.collapse import CollapseSurvey
from optadvisor.trials.script.harness import Harness, NeedsCare
from optadvisor.trials.script.probe import Probe, Request
from optadvisor.trials.script.processes import Channel, Died, Order, Process, can_fork
from optadvisor.trials.script.survey import Survey
from optadvisor.trials.values import Cohort, Heartbeat, Mismatch, Outcome

MOST_WAITING = 4  # started-up scripts in a worker, one for each seed
TORCHRUNS_VARIABLES = re.compile(r"\b((LOCAL_)?RANK|WORLD_SIZE|MASTER_ADDR)\b")

_waiting: dict[tuple[Source | Objects, int, str], Process] = {}


def _run(make: Callable[[Channel], Harness], channel: Channel) -> None:
    make(channel).run()


def _start(slot: Slot, origin: Source | Objects, make: Callable[[Channel], Harness]) -> Process:
    source = origin.source if isinstance(origin, Objects) else origin
    if slot.device != "auto":  # which would start CUDA, and so forbid forking
        find_device(slot.device)
    all_cards()  # read here once, and not by each trial
    if not source.in_memory and can_fork():
        import_ahead(source)
    return Process(Order(source, slot.device, partial(_run, make)))


def inspect_script(slot: Slot, origin: Source | Objects, seed: int) -> Profile:
    close_scripts()
    known = Understanding()
    while True:
        try:
            found = _start(slot, origin, partial(Survey, origin, known)).answer(slot.report)
        except InputError as error:
            if known.needs_group or not TORCHRUNS_VARIABLES.search(str(error).partition("\n")[0]):
                raise
            known = known.model_copy(update={"needs_group": True})
            continue
        if isinstance(found, Died):
            raise InputError(f"The script's process died with {found.how}.{found.last_lines}")
        if not isinstance(found, NeedsCare):
            break
        known = known.model_copy(update={"careful": True})
    if found.script.scoring.means != "upcoming":
        return found
    collapsed = _start(slot, origin, partial(CollapseSurvey, origin, known)).answer(slot.report)
    return found.model_copy(update={"collapsed_loss": collapsed if isinstance(collapsed, float) else None})


def run_cohort(
    slot: Slot, origin: Source | Objects, seed: int, profile: Profile, cohort: Cohort
) -> list[Outcome] | Mismatch:
    assert profile.script
    outcomes = []
    for place, trial in enumerate(cohort.trials):
        for careful in (profile.script.careful, True):
            request = Request(trial, place, cohort.threads, cohort.held_out_batches, careful)
            if not isinstance(found := _probe(slot, origin, profile, request), NeedsCare):
                break
        if isinstance(found, Mismatch):
            return found
        if isinstance(found, Died):
            reason, was_killed = f"Its process died with {found.how}.", "SIGKILL" in found.how
            found = Outcome(status="failed", steps=0, reason=reason, out_of_memory=was_killed)
        outcomes.append(found)
    return outcomes


def _probe(slot: Slot, origin: Source | Objects, profile: Profile, request: Request) -> Any:
    key = (origin, request.trial.seed, profile.fingerprint.code)
    process = _waiting.pop(key, None)
    if process is None or process.is_spent:
        room = psutil.virtual_memory().available // (4 * profile.timing.memory_bytes)
        close_scripts(keep=min(MOST_WAITING - 1, room))
        process = _start(slot, origin, partial(Probe, origin, request.trial.seed, profile))
    _waiting[key] = process
    process.send(request)
    return process.answer(lambda note: slot.report(note or Heartbeat(request.place, 0)))


@atexit.register
def close_scripts(keep: int = 0) -> None:
    """End the start-ups that have waited longest."""
    while len(_waiting) > keep:
        _waiting.pop(next(iter(_waiting))).close()
