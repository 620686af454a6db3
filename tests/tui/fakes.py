"""Stored results of two real runs, and a core that replays them instead of training."""

import asyncio
import threading
import time
from datetime import datetime
from pathlib import Path

from optadvisor.errors import Stopped
from optadvisor.events import Progress
from optadvisor.report.advice import Advice, tell
from optadvisor.report.preview import Preview
from optadvisor.session.events import RunStarted, Standings, TrialAdvanced, TrialEnded, Verifying
from optadvisor.store.runs import RunSummary
from optadvisor.trials.values import Trial
from optadvisor.tui.app import Walkthrough
from optadvisor.tui.core import Outcome
from optadvisor.tui.draft import Checked
from optadvisor.tui.screens.guide import GuideScreen
from optadvisor.tui.screens.plan import PlanScreen
from optadvisor.tui.screens.result import show
from optadvisor.verdict.recommendation import chosen, option_of, recommendation_of
from optadvisor.verdict.result import Forecast, Option, Prospect

SMALL, LARGE = (80, 24), (200, 50)
PATIENCE = 60  # seconds
BUDGETS = tuple(
    Prospect(runs=runs, seconds=4 * runs, margin=margin, gains_found=found)
    for runs, margin, found in ((10, 0.08, 0.8), (30, 0.05, 0.9), (100, 0.03, 0.96))
)


def stored_advice(name="digits", **changes):
    """Its sentences are told afresh, except in "released", which is as the first release stored it."""
    text = (Path(__file__).parent / "fixtures" / f"{name}.json").read_text(encoding="utf-8")
    stored = Advice.model_validate_json(text)
    return (tell(stored) if stored.forecast else stored).model_copy(update=changes)


def unconfirmed(advice, priority="speed"):
    """As if the second candidate had taken the lead."""
    first, second, *others = advice.candidates
    default = recommendation_of(advice.baseline.settings, None, advice.profile)
    forecast = Forecast(
        **dict(advice.forecast.baseline), baseline=advice.forecast.baseline, chance_better=0.5
    )
    changes = {
        "verdict": "keep",
        "recommendation": default,
        "forecast": forecast,
        "options": (Option(id="best", recommendation=default, forecast=forecast, is_baseline=True),),
        "challenger": Option(
            id="best", recommendation=chosen(advice, second.optimizer), forecast=second.forecast
        ),
        "unconfirmed": second.optimizer,
        "candidates": (second, first, *others),
        "confirmation": None,
        "request": advice.request.model_copy(update={"priority": priority}),
    }
    return tell(advice.model_copy(update=changes))


def unmeasured(advice):
    baseline = advice.baseline.model_validate({"optimizer": "adamw", "name": "AdamW", "status": "skipped"})
    nothing = {
        "candidates": (),
        "heats": (),
        "baseline": baseline,
        "confirmation": None,
        "forecast": None,
        "options": (),
    }
    cause = {"verdict": "unmeasured", "unmeasured": "no-probes", "longest_probe": 0, "prospect": None}
    return tell(advice.model_copy(update=nothing | cause | {"outlook": BUDGETS}))


class FakeCore:
    """Its races end once `finish` is set. It is its own session."""

    def __init__(self, advice=None, *, holds=False):
        self.advice = advice or stored_advice()
        self.profile = self.advice.profile
        self.finish = threading.Event()
        if not holds:
            self.finish.set()
        self.calls, self.is_finished, self.fault, self.is_loading = [], True, None, False

    def check(self, source, device, stop):
        self.calls.append(("check", source, device))
        return Checked(source, self.profile, device)

    def understood(self, checked):
        return {
            "Model": ["8,970 trainable parameters on cpu"],
            "Groups": ["hidden matrices (8,192): 0.weight, 2.weight", "embeddings and head (640): 4.weight"],
            "Run": ["600 steps, 24 epochs"],
            "Baseline": ["AdamW at 1e-3, decay 0.01, 5% warm-up, linear decay"],
        }

    def preview(self, request, checked):
        racing = request.optimizers or ("adamw", "muon", "schedule-free-adamw", "soap", "lamb")
        return Preview(
            racing, {"rprop": "it needs full batches"}, 4 * (request.budget.runs or 10), None, BUDGETS
        )

    def open(self, run):
        return run

    def runs(self):
        known = {"created": datetime(2027, 1, 1, 12), "budget": "10x or 180s"}
        won = {"verdict": "switch", "optimizer": "muon"}
        return [
            RunSummary(id=self.advice.run, status="finished", target="digits", **won, **known),
            RunSummary(id="begun", status="interrupted", target="experiments/[big]/model.py", **known),
            RunSummary(id="damaged", status="failed", error="Run damaged is damaged: [/bold]"),
        ]

    def outcome(self, run):
        return Outcome(self.advice, self.is_finished) if run == self.advice.run else None

    def rank(self, run, priority):
        self.calls.append(("rank", priority))
        return unconfirmed(self.advice, priority)

    def session(self, listener, stop, cluster):
        self.listener, self.stop, self.cluster = listener, stop, cluster
        return self

    def start(self, request):
        return self._race("start", request)

    def resume(self, run, budget=None):
        return self._race("resume", run, budget)

    def confirm(self, run, priority):
        return self._race("confirm", run, priority)

    def verification(self, run, option):
        return Verifying(
            option_of(self.advice, option).recommendation, 2, *[self.advice.steps] * 2, 4, 0, 1500
        )

    def verify(self, run, option):
        return self._race("verify", run, option)

    def _race(self, *call):
        self.calls.append(call)
        self.listener(RunStarted(self.advice.run))
        if self.is_loading:
            self.stop.wait()
            raise Stopped("Stopped on request.")
        for entry in (entry for entry in self.advice.candidates if entry.settings):
            trial = Trial(settings=entry.settings, steps=entry.probe_steps, seed=0)
            self.listener(TrialEnded(trial.model_copy(update={"steps": 0}), "ok", ()))
            self.listener(TrialAdvanced(trial, 1, float("nan")))
            self.listener(TrialEnded(trial, "ok", entry.curve))
        *leaders, last = self.advice.candidates
        dropped = last.model_copy(update={"note": "it trailed after probes of 25 steps"})
        self.listener(Standings(self.advice.model_copy(update={"candidates": (*leaders, dropped)})))
        self.listener(Progress("Comparing the optimizers", 0.5, 12))  # Textual rounds other shares unevenly
        if self.fault:
            raise self.fault
        while not (self.finish.is_set() or self.stop.wait(0.02)):
            pass
        self.is_finished = not self.stop.is_set()
        return self.advice


def app_with(core=None, target=None):
    app = Walkthrough(target)
    app.animation_level = "none"
    if core:
        app.visit.core = core
    return app


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def flowing_text(app):
    """Without borders and line breaks, for sentences that span the screen."""
    return " ".join(screen_text(app).replace("│", " ").split())


async def sees(pilot, *phrases):
    deadline = time.monotonic() + PATIENCE
    await pilot.pause(0.01)
    while not all(phrase in flowing_text(pilot.app) for phrase in phrases):
        assert time.monotonic() < deadline, f"{phrases} not in:\n{screen_text(pilot.app)}"
        await pilot.pause(0.1)


def _skip_the_check(app):
    app.visit.draft.checked = Checked(app.visit.core.advice.request.source, app.visit.core.profile)


async def to_guide(pilot):
    _skip_the_check(pilot.app)
    pilot.app.push_screen(GuideScreen(pilot.app.visit))
    await sees(pilot, "Question 1 of")


async def to_plan(pilot):
    _skip_the_check(pilot.app)
    pilot.app.push_screen(PlanScreen(pilot.app.visit))
    await sees(pilot, "Expected time")


async def to_race(pilot):
    await to_plan(pilot)
    await pilot.press("enter")
    await sees(pilot, "12 s left")


async def to_result(pilot):
    show(pilot.app.screen, Outcome(pilot.app.visit.core.advice, is_finished=True))
    await sees(pilot, "Verdict")


def drive(app, script, size=SMALL):
    async def run():
        async with app.run_test(size=size) as pilot:
            await script(pilot)

    asyncio.run(run())
