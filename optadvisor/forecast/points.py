"""Trials as coordinates, and coordinates as settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from optadvisor.catalog.cards import Card, card
from optadvisor.catalog.search import search_priors
from optadvisor.forecast.lineup import WEAK_DECAY, baseline_settings, usual_settings
from optadvisor.forecast.prior import CONSTANT_RATE, DECAYED, LINES, SELDOM_SWEPT, SHRINKS
from optadvisor.forecast.scale import Array
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity
from optadvisor.trials.values import Settings

Indices = NDArray[np.intp]

FRESH_SEED = -1


@dataclass(frozen=True)
class Arm:
    """A candidate, as the forecast sees it."""

    usual: Settings  # at rate 0 and shrink 0
    line: int  # the swept optimizer that it is, or most resembles
    is_swept: bool
    strangeness: float  # how much it may differ from that line
    rate_spread: float | None  # how far its best rate may lie from that line's, if it was not swept
    has_rate: bool  # else it finds its own, or does not show it
    can_shrink: bool  # its decay shrinks the weights by lr × decay

    @property
    def id(self) -> str:
        return self.usual.optimizer


def arm_of(optimizer: str, profile: Profile) -> Arm:
    known, priors = profile.candidate(optimizer), search_priors()
    if not known.is_baseline:
        line = optimizer if optimizer in LINES else priors.resembles.get(known.family, "adamw")
        spread = priors.unknown_rate_spread if known.origin == "user" else priors.unswept_rate_spread
        is_swept = optimizer == line and line not in SELDOM_SWEPT
        has_rate = not known.capabilities.finds_own_rate
        return Arm(
            usual_settings(known),
            LINES.index(line),
            is_swept,
            0 if is_swept else priors.strangeness,
            None if is_swept else spread,
            has_rate,
            _shrinks(known),
        )
    assert profile.current
    current, own = profile.current, baseline_settings(profile)
    if current.like is None or not current.lr:
        return Arm(own, 0, False, priors.strangeness, priors.unknown_rate_spread, bool(current.lr), False)
    like = arm_of(current.like, profile)
    own_line = LINES.index(CONSTANT_RATE) if like.line == 0 and not current.decays else like.line
    usual = own.changed(lr=card(current.like).probe.start_lr if like.has_rate else own.lr)
    return Arm(
        usual,
        own_line,
        False,
        max(like.strangeness, 1),
        like.rate_spread or priors.like_rate_spread,
        like.has_rate,
        like.can_shrink,
    )


def _shrinks(known: Card) -> bool:
    return known.decay == "decoupled"


class Point(NamedTuple):
    arm: int
    rate: float  # the log of the rate over the arm's usual one
    shrink: (
        float  # lr × decay × the real run's steps, beyond the weak decay; in a scale model, times its share
    )
    length: float = 0  # the log of the share of the real run's steps
    data: float = 0  # the log of the share of the data
    seed: int = FRESH_SEED
    variant: int = 0  # stands for the other hyperparameters; 0 for the usual ones
    is_twin: bool = False  # the baseline, or a probe that stands for it at another length


class Points:
    """Points as columns."""

    def __init__(self, points: Sequence[Point] | Array) -> None:
        self.table = np.array(points, dtype=np.float64).reshape(-1, len(Point._fields))
        arm, self.rate, self.shrink, self.length, self.data, self.seed, self.variant, self.is_twin = (
            self.table.T
        )
        self.arm: Indices = arm.astype(np.intp)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Point:
        arm, rate, shrink, length, data, seed, variant, is_twin = self.table[index].tolist()
        return Point(int(arm), rate, shrink, length, data, int(seed), int(variant), bool(is_twin))

    def take(self, indices: Sequence[int] | Indices) -> "Points":
        return Points(self.table[np.asarray(indices, dtype=np.intp)])

    def __add__(self, other: "Points") -> "Points":
        return Points(np.concatenate([self.table, other.table]))


class Space:
    """Turns one run's settings into points, and back."""

    def __init__(self, optimizers: Sequence[str], profile: Profile) -> None:
        assert profile.steps
        self.profile, self.steps = profile, profile.steps
        self.baseline = baseline_settings(profile)
        self.arms = [arm_of(name, profile) for name in dict.fromkeys((self.baseline.optimizer, *optimizers))]
        self.index = {arm.id: at for at, arm in enumerate(self.arms)}
        self._variants: list[Settings | None] = [None]

    @cached_property
    def whole(self) -> Fidelity:
        return Fidelity(self.steps)

    def point(self, settings: Settings, fidelity: Fidelity | None = None, seed: int = FRESH_SEED) -> Point:
        steps, share = fidelity or self.whole
        at = self.index[settings.optimizer]
        arm = self.arms[at]
        beyond = max(0, settings.weight_decay * share - WEAK_DECAY) * arm.can_shrink
        return Point(
            arm=at,
            rate=math.log(settings.lr / arm.usual.lr) if arm.has_rate and settings.lr > 0 else 0,
            shrink=settings.lr * beyond * self.steps,
            length=math.log(steps / self.steps),
            data=math.log(share),
            seed=seed,
            variant=self._variant(settings, arm.usual),
            is_twin=settings == self.baseline and share == 1,
        )

    def _variant(self, settings: Settings, usual: Settings) -> int:
        plain = {name: 0 for name in ("lr", "weight_decay") if name in usual.hyperparameters}
        rest, usual = settings.changed(**plain), usual.changed(**plain)
        if rest == usual:
            return 0
        if rest not in self._variants:
            self._variants.append(rest)
        return self._variants.index(rest)

    def settings(self, point: Point) -> Settings:
        """At two digits, but the baseline's own values stay as they are."""
        arm = self.arms[point.arm]
        base = self._variants[point.variant] or arm.usual
        lr = arm.usual.lr * math.exp(point.rate)
        lr = self._tidy(lr, self.baseline.lr) if arm.has_rate else arm.usual.lr
        if "weight_decay" not in arm.usual.hyperparameters:
            return base.changed(lr=lr)
        decay = arm.usual.weight_decay
        if arm.can_shrink and (point.shrink or decay > WEAK_DECAY):
            decay = WEAK_DECAY + point.shrink / (lr * self.steps)
        decay /= math.exp(point.data) if arm.can_shrink else 1
        return base.changed(lr=lr, weight_decay=self._tidy(decay, self.baseline.weight_decay))

    @staticmethod
    def _tidy(value: float, own: float) -> float:
        return own if math.isclose(value, own) else float(f"{value:.2g}")

    def shrinks(self, arm: Arm, is_pretrained: bool) -> tuple[float, ...]:
        """Without held-out data a strong decay's gain cannot be seen, and it would wipe out pretrained weights."""
        profile = self.profile
        has_matrices = any(group.role != "vector" for group in profile.groups)
        is_harmless = not is_pretrained or profile.adapters
        can_help = has_matrices and profile.held_out != "upcoming" and is_harmless
        is_known = LINES[arm.line] in DECAYED
        return SHRINKS if arm.can_shrink and arm.has_rate and is_known and can_help else SHRINKS[:1]
