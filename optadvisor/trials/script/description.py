"""What a survey saw becomes a profile, with the line behind each fact."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil
import torch
from torch.optim import Optimizer

from optadvisor import isolation, labelled
from optadvisor.errors import InputError
from optadvisor.slot import usable_cores
from optadvisor.targets import optimizers
from optadvisor.targets.devices import is_gpu, total_bytes, unrepeatable
from optadvisor.targets.model_file.indexed_splits import FEWEST_SCALE_MODEL_EXAMPLES
from optadvisor.targets.profile import Blueprint, CurrentSetup, Fingerprint, Loop, Profile, Timing
from optadvisor.targets.script.facts import BY_HAND, Fact, Host, Scoring, Understanding
from optadvisor.targets.script.frameworks import Framework
from optadvisor.targets.script.lines import Line, rate_follows_a_metric
from optadvisor.targets.script.loaders import Loader, can_subset, held_out_rows
from optadvisor.targets.script.models import Parts
from optadvisor.targets.script.schedule import ScheduleReader
from optadvisor.targets.source import Source, check_length
from optadvisor.targets.structure import count_work, parameter_groups, untrained_names
from optadvisor.trials.eligibility import LARGE_MODEL_PARAMETERS
from optadvisor.trials.script.first_steps import FirstSteps
from optadvisor.trials.script.stand_in import weights_of
from optadvisor.wording import rate

FEWEST_TO_SPLIT = 200  # examples
UPCOMING_BATCHES = 32
NEARLY = 0.9  # a script that ends this far into the length given was only miscounted
FORK_SECONDS = 0.05
HEAVY_STEP = 5e8  # floating-point operations, from which several threads repay their cost
UNREPEATABLE = "a script is not stopped where a GPU operation has no deterministic form"


@dataclass
class Seen:
    source: Source
    known: Understanding
    first: FirstSteps
    schedule: ScheduleReader
    hosts: dict[Optimizer, tuple[int, Line | None]] = field(default_factory=dict)  # its ordinal, and its line
    blueprint: Blueprint | None = None  # of the first, as it was at the first step
    sizes: dict[Optimizer, int] = field(default_factory=dict)
    framework: Framework | None = None
    framework_line: Line | None = None
    has_asked_framework: bool = False
    loader: Loader | None = None
    loader_ordinal: int | None = None
    loader_lines: dict[int, Line | None] = field(default_factory=dict)
    early_loaders: list[Loader] = field(default_factory=list)  # iterated before a trial can change them
    keeps_its_loader: bool = True
    scales_loss: bool = False
    resumes_at: Line | None = None
    initial_draws: tuple[int, int] = (0, 0)
    scoring: Scoring = field(default_factory=Scoring)
    score_line: Line | None = None
    length: int | None = None
    steps_per_epoch: int | None = None
    ends_after: int | None = None
    stops_early: bool = False
    goes_on: bool = False
    files: tuple[str, ...] = ()
    code: str = ""
    can_be_copied: bool = False
    load_seconds: float = 0
    scoring_seconds: float = 0


def describe(seen: Seen) -> Profile:
    return _Description(seen).profile()


class _Description:
    def __init__(self, seen: Seen) -> None:
        self._seen, self._first, self._source = seen, seen.first, seen.source
        self._steps = self._length()
        files = {line.file for line in seen.schedule.hand_lines}
        self._follows_metric = any(
            rate_follows_a_metric(Path(f).read_bytes()) for f in files if Path(f).is_file()
        )
        followed = self._steps or seen.ends_after
        self._curves = {
            host: seen.schedule.curve(host, followed) if followed and not self._follows_metric else None
            for host in seen.hosts
        }
        self._peaks = {
            host: optimizers.peak_rates(seen.schedule.first_reading(host), curve)
            for host, curve in self._curves.items()
        }
        self._batch_size = self._first.batches.sizes[0]
        self._repeats = not (self._steps and seen.steps_per_epoch and self._steps <= seen.steps_per_epoch)
        self._set_aside = self._batches_to_set_aside()
        seen.scoring = seen.scoring.model_copy(update={"holds_out": self._set_aside > 0})
        is_loss = seen.scoring.label in (None, seen.scoring.loss_label)
        if self._first.opposition and self._first.opposition.is_found and is_loss and not self._source.score:
            raise InputError(
                f"In {self._source.name}, one part of the model is trained against another, as in a GAN, so its "
                "loss does not measure progress. Give --score with the label of a number that does."
            )

    def profile(self) -> Profile:
        seen, first, model = self._seen, self._first, self._first.model
        groups = parameter_groups(model, first.trace, self._scales())
        if not groups:
            raise InputError(
                f"{self._source.name}'s optimizer has no trainable parameters. Check `requires_grad`."
            )
        parameters, work = (
            sum(group.size for group in groups),
            count_work(model, groups, first.trace, first.accumulate),
        )
        weights = [weight for host in seen.hosts for weight in weights_of(host)]
        is_full_batch = seen.steps_per_epoch == 1 or (
            len(set(first.batches.digests)) == 1 and bool(self._batch_size)
        )
        is_upcoming = seen.scoring.means == "upcoming"
        threads = min(usable_cores(), 4) if parameters > LARGE_MODEL_PARAMETERS else 1
        if self._source.in_memory:  # its probes run one at a time
            threads = usable_cores() if work.model > HEAVY_STEP else 1
        start_up = FORK_SECONDS if seen.can_be_copied else seen.load_seconds
        return Profile(
            steps=self._steps,
            steps_per_epoch=seen.steps_per_epoch,
            batch_size=self._batch_size,
            parameters=parameters,
            groups=groups,
            untrained=untrained_names(model, groups),
            held_out="examples" if self._set_aside else "upcoming" if is_upcoming else "script",
            held_out_batches=min(self._set_aside or UPCOMING_BATCHES, self._upcoming_batches)
            if is_upcoming
            else 1,
            smallest_fraction=self._smallest_fraction(),
            own_score=seen.scoring.label not in (None, seen.scoring.loss_label) or seen.scoring.maximize,
            maximize=seen.scoring.maximize,
            sparse_gradients=first.has_sparse_gradients,
            complex_weights=any(weight.is_complex() for weight in weights),
            batch_norm=first.has_batch_norm,
            full_batch=is_full_batch,
            loop=Loop(
                accumulate=first.accumulate,
                clip_grad_norm=first.clipping[0] if first.clipping else None,
                autocast=first.trace.autocast,
            ),
            current=self._current(),
            device=weights[0].device.type,
            lanes=0,
            threads=threads if weights[0].device.type == "cpu" else 1,
            work=work,
            timing=Timing(
                load_seconds=seen.load_seconds,
                step_seconds=first.step_seconds / threads,
                held_out_batch_seconds=first.step_seconds / first.accumulate / 3 if is_upcoming else 0,
                trial_seconds=start_up + (0 if is_upcoming else seen.scoring_seconds),
                device_bytes=total_bytes(weights[0].device),
                memory_bytes=psutil.Process().memory_info().rss,
            ),
            fingerprint=Fingerprint(code=seen.code, weights=first.weights, data=first.batches.digests[0]),
            versions={
                "optadvisor": version("optadvisor"),
                "torch": str(torch.__version__),
                "python": platform.python_version(),
            },
            **(unrepeatable(UNREPEATABLE) if is_gpu(weights[0].device) else {}),
            pretrained=first.pretraining.share,
            adapters=first.pretraining.adapters,
            script=self._understanding(),
        )

    def _length(self) -> int | None:
        seen, name = self._seen, self._source.name
        if self._source.epochs is not None and seen.length is None:
            raise InputError(
                f"{name} has no epochs that can be seen. Give its length in updates, with --steps."
            )
        check_length(seen.length, None, 1)
        own = (seen.framework and seen.framework.steps) or (None if seen.stops_early else seen.ends_after)
        if not seen.length or not own or own >= seen.length:
            seen.goes_on |= bool(own and seen.length and NEARLY * own > seen.length)
            return seen.length
        if own < NEARLY * seen.length:
            raise InputError(
                f"{name} ends after {own:,} steps, not {seen.length:,}. --steps and --epochs only state its "
                f"length: give --steps {own}, or lengthen the run by its own arguments, after `--`."
            )
        return own

    def _scales(self) -> dict[int, float]:
        """The rates of different kinds of optimizer are in different units, so only like ones are compared."""
        scales: dict[int, float] = {}
        for kind in {type(host) for host in self._seen.hosts}:
            alike = [host for host in self._seen.hosts if type(host) is kind]
            groups = [group for host in alike for group in host.param_groups]
            scales |= optimizers.inherited_scales(
                groups, [peak for host in alike for peak in self._peaks[host]]
            )
        return scales

    def _current(self) -> CurrentSetup:
        hosts, plateau = self._seen.hosts, self._seen.schedule.plateau
        sizes = {host: sum(weight.numel() for weight in weights_of(host)) for host in hosts}
        largest = max(hosts, key=sizes.__getitem__)
        decays = [
            group.get("weight_decay", 0)
            for host in hosts
            for group in self._seen.schedule.first_reading(host)
        ]
        schedulers = [type(scheduler).__name__ for scheduler in self._schedulers()]
        return CurrentSetup(
            name=" + ".join(dict.fromkeys(type(host).__name__ for host in hosts)),
            lr=float(f"{max(self._peaks[largest]):.3g}"),
            weight_decay=max(decays),
            scheduler=" and ".join(dict.fromkeys(schedulers))
            or ("rates set by hand" if self._seen.schedule.is_set_by_hand else None),
            state_size=round(
                sum(optimizers.state_size(host) * size for host, size in sizes.items()) / sum(sizes.values()),
                1,
            ),
            function="",
            blueprint=self._seen.blueprint if len(hosts) == 1 else None,
            interval=(plateau and self._seen.steps_per_epoch) or 1,
            like=optimizers.likeness(largest),
            curve=self._curves[largest],
            plateau=plateau
            and Blueprint(
                constructor=optimizers.constructor_of(type(plateau)),
                arguments=optimizers.arguments_of(plateau) | {"min_lr": list(plateau.min_lrs)},
            ),
        )

    def _schedulers(self) -> list[object]:
        framework = self._seen.framework
        given = [scheduler for scheduler, _ in framework.schedulers()] if framework else []
        return given or self._seen.schedule.schedulers

    def _why_no_subsets(self) -> str | None:
        seen = self._seen
        if seen.loader is None:
            return "it batches its data by hand"
        if not seen.keeps_its_loader or seen.loader in seen.early_loaders:
            return "it does not keep to one loader that starts with its training"
        return (
            None if can_subset(seen.loader) else "its loader is a stream, or has a batch sampler of its own"
        )

    @property
    def _upcoming_batches(self) -> int:
        """They are taken out of the run, so at most a tenth of it."""
        return max(1, min(UPCOMING_BATCHES, (self._steps or 0) * self._first.accumulate // 10))

    def _batches_to_set_aside(self) -> int:
        """Where it has no evaluation, and the batches to come would have been trained on before."""
        loader = self._seen.loader
        if (
            self._seen.scoring.means != "upcoming"
            or not self._repeats
            or self._why_no_subsets()
            or loader is None
        ):
            return 0
        return len(held_out_rows(loader)) if len(loader) * (self._batch_size or 0) >= FEWEST_TO_SPLIT else 0

    def _smallest_fraction(self) -> float:
        if self._why_no_subsets() or (self._seen.scoring.means == "upcoming" and not self._set_aside):
            return 1.0
        examples = len(self._seen.loader.sampler)  # type: ignore[union-attr, arg-type]
        return min(1.0, max(FEWEST_SCALE_MODEL_EXAMPLES, 2 * (self._batch_size or 1)) / examples)

    def _understanding(self) -> Understanding:
        seen, sizes = self._seen, self._first.batches.sizes
        names = {id(weight): name for name, weight in self._first.model.named_parameters()}
        hosts = [
            Host(ordinal=ordinal, names=[names[id(w)] for w in weights_of(host)], curve=self._curves[host])
            for host, (ordinal, _) in seen.hosts.items()
        ]
        return seen.known.model_copy(
            update={
                "framework": seen.framework and seen.framework.kind,
                "facts": tuple(self._facts()),
                "unseen": tuple(self._unseen()),
                "replaced": tuple(self._replaced()),
                "files": seen.files,
                "hosts": tuple(hosts),
                "parts": self._first.model.names if isinstance(self._first.model, Parts) else (),
                "scoring": seen.scoring,
                "loader": seen.loader_ordinal,
                "examples_a_step": sizes[0] and sizes[0] * self._first.accumulate,
                "initial_draws": seen.initial_draws,
                "relative_writes": tuple(sorted(seen.schedule.relative_writes)),
                # A training figure must come from steps that were computed.
                "careful": seen.known.careful or _is_of_training(seen.scoring),
            }
        )

    def _fact(self, label: str, text: str, line: Line | None = None) -> Fact:
        is_frameworks = self._seen.framework and line == self._seen.framework_line and label != "Framework"
        if line is None or is_frameworks or self._source.in_memory:
            return Fact(label=label, text=text)
        path, folder = Path(line.file), self._source.folder
        file = path.relative_to(folder) if path.is_relative_to(folder) else path
        return Fact(label=label, text=text, file=str(file), line=line.number)

    def _replaced(self) -> Iterator[Fact]:
        schedule, own = self._seen.schedule, self._seen.framework_line if self._seen.framework else None
        lines = [("Optimizer", line) for _, line in self._seen.hosts.values()]
        lines += [("Scheduler", line) for its in schedule.scheduler_lines.values() for line in its]
        lines += [(BY_HAND, line) for line in schedule.hand_lines]
        return (
            self._fact(label, line.text, line) for label, line in dict.fromkeys(lines) if line and line != own
        )

    def _facts(self) -> Iterator[Fact]:
        seen, first = self._seen, self._first
        if seen.framework:
            yield self._fact("Framework", f"{seen.framework.name}, with its own loop", seen.framework_line)
        for host, (_, line) in seen.hosts.items():
            peaks, groups = self._peaks[host], seen.schedule.first_reading(host)
            rates = " to ".join(dict.fromkeys([rate(min(peaks)), rate(max(peaks))]))
            decay = max(group.get("weight_decay", 0) for group in groups)
            text = f"{type(host).__name__} at {rates}, weight decay {decay:.3g}"
            yield self._fact(
                "Optimizer", text + (f", in {len(groups)} groups" if len(groups) > 1 else ""), line
            )
        yield self._schedule_fact()
        yield self._fact("Run", self._run(), seen.framework_line if seen.framework else None)
        batch = f"{self._batch_size:,} examples" if self._batch_size else "of a size that cannot be seen"
        yield self._fact(
            "Batch", batch, seen.loader_lines.get(-1 if seen.loader_ordinal is None else seen.loader_ordinal)
        )
        passes = f"{first.accumulate} backward passes" if first.accumulate > 1 else "one backward pass"
        precision = f", under {first.trace.autocast} autocast" if first.trace.autocast else ""
        scaling = ", with loss scaling" if seen.scales_loss else ""
        yield self._fact("Step", passes + precision + scaling, first.backward_line)
        if first.clipping:
            yield self._fact("Step", f"gradients clipped to norm {first.clipping[0]:g}", first.clipping[1])
        yield self._fact("Score", self._score(), seen.score_line)
        yield self._fact("Files", isolation.describe())

    def _schedule_fact(self) -> Fact:
        current, schedule = self._current(), self._seen.schedule
        lines = [*(line for its in schedule.scheduler_lines.values() for line in its), *schedule.hand_lines]
        text = current.scheduler or "a constant rate"
        if current.plateau or self._follows_metric:
            text += ", following the score"
        elif current.curve and (
            track := next((t for t in current.curve.tracks if t.peaks[0][1] == "lr"), None)
        ):
            if warm_up := current.curve.knots[track.shape.index(max(track.shape))]:
                text += f", rising for {warm_up:,} steps"
            text += f", ending at {track.shape[-1]:.0%} of the peak"
        return self._fact("Schedule", text, next(filter(None, lines), None))

    def _run(self) -> str:
        seen = self._seen
        if not self._steps:
            counted = f"With its weights frozen it ran {seen.ends_after:,} steps. " if seen.ends_after else ""
            return f"not known. {counted}Pass --steps or --epochs"
        epochs = f", {seen.steps_per_epoch:,} in an epoch" if seen.steps_per_epoch else ""
        return f"{self._steps:,} steps{epochs}"

    def _score(self) -> str:
        scoring = self._seen.scoring
        direction = f"{'higher' if scoring.maximize else 'lower'} is better"
        if scoring.holds_out:
            return "its loss on a part of its data, which probes do not train on, as it has no evaluation"
        return {
            "framework": f"{scoring.label}, from its own validation; {direction}",
            "printed": f"the number printed after {scoring.label!r}; {direction}",
            "losses": "the mean loss in its own evaluation, which prints no held-out score",
            "upcoming": "its training loss on the batches that come next, as it has no evaluation",
        }[scoring.means]

    def _unseen(self) -> Iterator[str]:
        seen = self._seen
        if seen.scoring.means == "upcoming" and self._repeats and not self._set_aside:
            yield "It has no evaluation, so probes are ranked on their training loss, and overfitting is not seen."
        elif self._repeats and (cause := self._why_no_subsets()):
            yield f"Its data cannot be subset, as {cause}. So short probes cannot see overfitting that comes later."
        if seen.schedule.plateau or self._follows_metric:
            yield "Its rate follows its score, so a short probe may end before the drops that the real run makes."
        if seen.goes_on:
            yield f"It trains on past the {self._steps:,} steps given. The advice is for a run that ends there."
        if seen.stops_early and self._steps and (seen.ends_after or 0) < NEARLY * self._steps:
            yield f"It may stop early, by a rule of its own. The advice is for all {self._steps:,} steps."
        if seen.resumes_at:
            yield f"It resumes from a checkpoint (line {seen.resumes_at.number}), so every probe starts from there."


def _is_of_training(scoring: Scoring) -> bool:
    words = labelled.words(scoring.label or "")
    return scoring.means == "printed" and not (
        scoring.follows_evaluation and labelled.TRAINING.isdisjoint(words)
    )
