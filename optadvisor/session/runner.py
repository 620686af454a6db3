"""A run from start to finish. The command line, the app and the Python API all call these functions.

Each blocks until it is done, tells `listener` how it goes, and ends early once `stop` is set.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from optadvisor import isolation
from optadvisor.errors import AdvisorError, InputError, Stopped
from optadvisor.events import Listener, Progress
from optadvisor.execution.devices import open_executor, parse_devices
from optadvisor.execution.inline import InlineExecutor
from optadvisor.execution.interface import Executor, Job, Lost, Watch
from optadvisor.guide.tree import consult
from optadvisor.report.advice import Advice, advise
from optadvisor.request import Budget, Priority, Request
from optadvisor.search.journal import Lap
from optadvisor.search.race import run_lap
from optadvisor.session.events import RunStarted
from optadvisor.session.monitor import Monitor, OutOfTime
from optadvisor.session.verification import is_under_way, plan_verification, settings_of
from optadvisor.store.run import FORMAT, StoredRun
from optadvisor.store.runs import create_run
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Objects, Source, find_again, runner_of
from optadvisor.wording import listed

LOADING_SECONDS = 1_800  # a first load may download its data
SHORTEST_LOADING_SECONDS = 20
UNCHARGED_LOADING_FROM = 60  # seconds; the default budget's three minutes are meant for probes


@dataclass(frozen=True)
class Session:
    listener: Listener = lambda event: None
    stop: threading.Event = field(default_factory=threading.Event)
    cluster: str | None = None
    objects: Objects | None = None
    started_at: float = field(default_factory=time.monotonic)

    def check(self, source: Source, device: str | None = None) -> Profile:
        """Load the target in a worker, take a step and validate."""
        with _closing(open_executor(device, preload=runner_of(source).modules, most_workers=1)) as executor:
            return self._inspect(executor, source, 0, LOADING_SECONDS)

    def start(self, request: Request) -> Advice:
        guidance = consult(request.answers)
        if not guidance.in_scope:
            raise InputError(guidance.remedies[0].cited)
        parse_devices(request.device)
        return self.resume(create_run(request))

    def resume(self, run: StoredRun, budget: Budget | None = None) -> Advice:
        """Go on with an unfinished run, or extend any run to a larger budget."""
        with run.held():
            request = run.file.request
            is_new_budget = budget not in (None, request.budget)
            if run.is_finished and budget and is_new_budget:
                _check_larger(budget, run)
            with self._working_on(run, idle=run.is_finished and not is_new_budget) as executor:
                if is_new_budget or not run.laps:
                    self._add_lap(run, executor, budget or request.budget, request.priority)
                return (run.is_finished and run.advice()) or self._race(run, executor)

    def confirm(self, run: StoredRun, priority: Priority) -> Advice:
        """Race the leader under another priority against the baseline, on fresh seeds, beyond the budget."""
        with run.held():
            run.finished_advice()
            with self._working_on(run) as executor:
                self._add_lap(run, executor, None, priority)
                return self._race(run, executor)

    def verify(self, run: StoredRun, option: str = "best", seeds: int | None = None) -> Advice:
        """Train an option and the baseline at full length on fresh seeds, and store the verdict that follows.

        One that was stopped leaves the advice as it was, and goes on when it is asked for again.
        """
        with run.held():
            plan = plan_verification(run, option, seeds)
            self._check_reachable(run)
            self.listener(plan)
            with self._working_on(run) as executor:
                if not is_under_way(run, plan.settings, plan.steps, plan.seeds):
                    lap = Lap(
                        budget=None,
                        priority=run.file.request.priority,
                        verify=settings_of(plan.settings),
                        verify_steps=plan.steps,
                    )
                    run.update(laps=(*run.laps, lap))
                run.update_lap(seeds=plan.seeds, slots=executor.slots)
                return self._race(run, executor)

    @contextmanager
    def _working_on(self, run: StoredRun, idle: bool = False) -> Iterator[Executor]:
        """An executor that has loaded the run's workload, and found it unchanged."""
        self.listener(RunStarted(run.id))
        try:
            with _closing(self._executor(run, idle)) as executor:
                self._load(run, executor)
                yield executor
        except Stopped:
            raise
        except AdvisorError as error:
            if not run.laps:  # one that has begun can be resumed, once the cause is put right
                with suppress(AdvisorError):
                    run.update(error=str(error))
            raise

    def _check_reachable(self, run: StoredRun) -> None:
        if run.file.request.source.in_memory and not self.objects:
            raise InputError(
                f"Run {run.id} was given objects in Python. Pass them again: to optadvisor.recommend with "
                f"resume={run.id!r}, or to optadvisor.verify."
            )

    def _executor(self, run: StoredRun, idle: bool) -> Executor:
        source, device = run.file.request.source, run.file.request.device
        self._check_reachable(run)
        if self.objects:
            return InlineExecutor(parse_devices(device)[0])
        find_again(source)
        return open_executor(
            device, self.cluster, run.log, runner_of(source).modules, 1 if idle else None, source.path
        )

    def _load(self, run: StoredRun, executor: Executor) -> None:
        request, stored = run.file.request, run.file.profile
        origin, budget = self.objects or request.source, request.budget
        is_timed = budget.seconds is not None and not budget.is_default and stored is None
        patience = max(budget.seconds or 0, SHORTEST_LOADING_SECONDS) if is_timed else LOADING_SECONDS
        profile = self._inspect(executor, origin, request.seed, patience)
        if profile.steps is None:
            raise InputError(
                "The best settings depend on the length of the real run, so it is never guessed. "
                + (f"Set STEPS in {request.source.name}, or pass" if profile.script is None else "Pass")
                + " --steps or --epochs."
            )
        if stored and (difference := stored.fingerprint.difference(profile.fingerprint)):
            raise InputError(f"Run {run.id} cannot go on: {difference}. Undo that, or start a new run.")
        if stored is None or run.file.format < FORMAT:  # an older profile lacks some of what trials need
            run.adopt(self._with_own_classes(profile, executor, request))
        run.update(error=None)
        executor.fit(profile)

    def _with_own_classes(self, profile: Profile, executor: Executor, request: Request) -> Profile:
        if not (names := tuple(name for name in request.optimizers if ":" in name)):
            return profile
        job = Job("optadvisor.trials.own:describe_classes", (request.source, names))
        cards = executor.run_everywhere(job, Watch(on_tick=self._check_stop, patience=LOADING_SECONDS))[0]
        if isinstance(cards, Lost):
            raise InputError(f"{listed(names)} could not be loaded: {cards.reason}.")
        return profile.model_copy(update={"own_candidates": (*profile.own_candidates, *cards)})

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped("Stopped on request.")

    def _inspect(self, executor: Executor, origin: Source | Objects, seed: int, patience: float) -> Profile:
        self.listener(Progress("Loading the model and its data", 0))
        job = Job(runner_of(origin).inspect, (origin, seed))
        profiles = executor.run_everywhere(job, Watch(on_tick=self._check_stop, patience=patience))
        for profile in profiles:
            if isinstance(profile, Lost):
                raise InputError(f"The model could not be loaded and stepped: {profile.reason}.")
            if difference := profiles[0].fingerprint.difference(profile.fingerprint):
                raise InputError(
                    f"The cluster's machines do not see the same thing. Between two, {difference}."
                )
        return profiles[0]

    def _add_lap(self, run: StoredRun, executor: Executor, budget: Budget | None, priority: Priority) -> None:
        request = run.file.request
        run.update(
            request=request.model_copy(update={"budget": budget or request.budget, "priority": priority}),
            laps=(*run.laps, Lap(budget=budget, priority=priority, slots=executor.slots)),
        )

    def _race(self, run: StoredRun, executor: Executor) -> Advice:
        request, profile = run.file.request, run.file.profile
        assert profile
        started_at = self.started_at
        if request.budget.is_default:
            started_at = max(started_at, time.monotonic() - UNCHARGED_LOADING_FROM)
        workload = (self.objects or request.source, request.seed, profile)
        monitor = Monitor(run, executor, workload, started_at, self.listener, self.stop, lambda: rank(run))
        is_finished = True
        try:
            run_lap(monitor.prober, request, profile, only_confirm=run.laps[-1].budget is None)
        except OutOfTime:
            run.update_lap(clock=(*run.laps[-1].clock, monitor.prober.seconds_used()))
        except Stopped:
            if run.laps[-1].verify and (standing := run.advice()):
                return standing
            is_finished = False
        advice = rank(run)
        run.save_advice(advice)
        run.update_lap(finished=is_finished)
        return advice


@contextmanager
def _closing(executor: Executor) -> Iterator[Executor]:
    try:
        yield executor
    finally:
        executor.close()
        isolation.sweep()  # workers are killed, and so leave their scripts' layers behind


def rank(run: StoredRun, priority: Priority | None = None) -> Advice:
    """Advice from the probes that are stored, under any priority. Nothing is trained."""
    request, profile = run.file.request, run.file.profile
    if profile is None:
        raise InputError(f"Run {run.id} has measured nothing yet.")
    request = request.model_copy(update={"priority": priority or request.priority})
    return advise(run.id, request, profile, run.records(), run.laps)


def _check_larger(budget: Budget, run: StoredRun) -> None:
    advice = run.advice()
    assert advice
    if (budget.runs or advice.cost.runs + 1) <= advice.cost.runs or (
        budget.seconds or advice.cost.seconds + 1
    ) <= advice.cost.seconds:
        raise InputError(
            f"Run {run.id} has already used {advice.cost.runs:.3g}x and {advice.cost.seconds:.0f} s. "
            f"Give a budget larger than that to extend it, not {budget}."
        )
