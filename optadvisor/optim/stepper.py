"""One step of a rule over all the parameters: which go together, and the counts of steps."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import as_real
from optadvisor.optim.bundles import (
    SHARED_NUMBERS,
    Bundle,
    GatheredBundle,
    ListBundle,
    ShardsBundle,
    StackBundle,
    State,
    Update,
    is_sharded,
)
from optadvisor.optim.settings import Group, Settings

Updates = Iterable[AbstractContextManager[Update]]

# The most elements in a bundle. A CPU gains only while they stay in its cache; elsewhere the limit
# bounds the memory of a step's temporaries.
CPU_BUNDLE, LARGEST_BUNDLE = 2**16, 2**27
EAGER_STEPS = 2  # by then every rule has made all its state


def bundle_size(foreach: bool | None, w: Tensor) -> int:
    if foreach is not None:
        return LARGEST_BUNDLE if foreach else 0
    if w.is_cpu:  # where torch's list kernels round a factor such as 0.999 to a half type before they use it
        return CPU_BUNDLE if w.itemsize > 2 else 0
    return 0 if w.device.type in ("lazy", "xla") else LARGEST_BUNDLE  # those fuse operations themselves


def _dense(g: Any) -> Tensor:
    return g.to_dense() if g.is_sparse else g


class Alike(NamedTuple):
    """Parameters that can be updated together."""

    join: type[Bundle]
    elementwise: bool
    places: list[int]  # among those of their group that have a gradient
    params: list[Tensor]
    states: list[State]

    def is_in_step(self) -> bool:
        """False if something outside has reset the state of some of them."""
        return len(self.states) == 1 or len({(state["step"], len(state)) for state in self.states}) == 1


class Stepper:
    """`rule` is a subclass of `RuleOptimizer`, and `lanes` the number of lane axes, 0 or 1."""

    def __init__(self, rule: Any, groups: list[Group], states: Mapping[Tensor, State], lanes: int) -> None:
        self.rule, self.groups, self.states, self.lanes = rule, groups, states, lanes
        self._bundles: dict[Hashable, Bundle] = {}
        self._stepped: list[tuple[Group, list[State]]] = []
        self._plans: dict[Hashable, list[Alike]] = {}  # sorting afresh would cost more than a GPU's step
        self._clock: Tensor | None = None  # the count of steps, on the device
        self._eager_steps = 0
        self.was_asked_phase = False

    def step(self, grads: Iterable[Tensor | None]) -> None:
        """Given a gradient or None for each parameter in the groups' order."""
        first = self.groups[0]
        first["run_step"] = first.get("run_step", 0) + 1  # kept in a group so that `state_dict` saves it
        if self._clock is not None:
            self._clock += 1
        elif first["capturable"]:
            some = next(w for group in self.groups for w in group["params"])
            self._clock = torch.full((), first["run_step"], dtype=torch.float64, device=some.device)
        earlier, self._bundles, self._stepped = self._bundles, {}, []
        plans, self._plans, remaining = self._plans, {}, iter(grads)
        updates: list[AbstractContextManager[Update]] = []
        for group in self.groups:
            pairs = [pair for pair in zip(group["params"], remaining, strict=False) if pair[1] is not None]
            plan = self._plan(group, [w for w, _ in pairs], plans)
            updates += self._updates(group, plan, [_dense(g) for _, g in pairs], earlier)
        for bundle in earlier.values():
            bundle.dissolve()
        try:
            self.rule.update_all(updates, self.groups)
        finally:
            for bundle in self._bundles.values():
                bundle.grads = ()
        self.rule.after_step(self.groups, self.states, self.lanes)
        self._eager_steps += 1

    def phase(self) -> int | None:
        if self._clock is None or self._eager_steps < EAGER_STEPS:
            return None
        coming = self.groups[0]["run_step"] + 1
        phases = [
            self.rule.phase_of(group, state, coming) for group, states in self._stepped for state in states
        ]
        return None if None in phases else sum(phases)

    def replayed(self, steps: int) -> None:
        self.groups[0]["run_step"] += steps
        for _, states in self._stepped:
            for state in states:
                state["step"] += steps

    def read_clock(self) -> None:
        """Count the replays that nobody reported. This waits for the device."""
        if self._clock is not None:
            self.replayed(round(self._clock.item()) - self.groups[0]["run_step"])

    def _plan(self, group: Group, params: list[Tensor], earlier: dict[Hashable, list[Alike]]) -> list[Alike]:
        """Count the step of these parameters, and sort them into sets."""
        states = [self.states[w] for w in params]
        for state in states:
            state["step"] = state.get("step", 0) + 1
        self._stepped.append((group, states))
        key = group["foreach"], self.rule.is_elementwise(group), *map(id, params), *map(id, states)
        plan = earlier.get(key)
        if plan is None or not all(map(Alike.is_in_step, plan)):
            plan = self._sorted(group, params, states)
        self._plans[key] = plan
        return plan

    def _sorted(self, group: Group, params: list[Tensor], states: list[State]) -> list[Alike]:
        plan: list[Alike] = []
        filling: dict[Hashable, Alike] = {}
        room: dict[Hashable, int] = {}
        for place, (w, state) in enumerate(zip(params, states, strict=True)):
            elementwise = self.rule.is_elementwise(group) or self.rule.skips(w, self.lanes)
            join: type[Bundle]
            if is_sharded(w):
                join = ShardsBundle if elementwise else GatheredBundle
            else:  # a list cannot take a setting for each lane
                join = ListBundle if elementwise and not self.lanes else StackBundle
            history = [id(x) if isinstance(x, Tensor) else x for x in map(state.get, SHARED_NUMBERS)]
            kind = join, elementwise, w.dtype, w.device, join.stacks and w.shape, len(state), *history
            if room.get(kind, -1) < w.numel():
                filling[kind] = Alike(join, elementwise, [], [], [])
                plan.append(filling[kind])
                room[kind] = -1 if join is GatheredBundle else bundle_size(group["foreach"], w)
            room[kind] -= w.numel()
            filling[kind].places.append(place)
            filling[kind].params.append(w)
            filling[kind].states.append(state)
        return plan

    def _updates(
        self, group: Group, plan: list[Alike], grads: list[Tensor], earlier: dict[Hashable, Bundle]
    ) -> Iterator[AbstractContextManager[Update]]:
        shared: dict[Hashable, Settings] = {}
        for join, elementwise, places, params, states in plan:
            w = params[0]
            if len(params) == 1 and join in (ListBundle, StackBundle):
                join = Bundle
            kind = join.stacks, elementwise, w.dtype, w.device, self.lanes and w.ndim
            if kind not in shared:
                shared[kind] = self._settings(group, w, join.stacks, elementwise)
            if join is Bundle and self._clock is None:
                yield nullcontext((as_real(w), as_real(grads[places[0]]), states[0], shared[kind]))
                continue
            members = join, *map(id, params)
            bundle = earlier.pop(members) if members in earlier else join(params, states)
            bundle.states, bundle.settings = states, shared[kind]
            bundle.grads = [grads[place] for place in places]
            self._bundles[members] = bundle
            yield bundle

    def _settings(self, group: Group, w: Tensor, stacks: int, elementwise: bool) -> Settings:
        h: Settings = self.rule.settings_for(group, w, self.lanes)
        h.lanes, h.stacks, h.elementwise = self.lanes + stacks, stacks, elementwise
        h.capturable, h.host_run_step = self._clock is not None, self.groups[0]["run_step"]
        h.run_step = h.host_run_step if self._clock is None else self._clock
        return h


class Replayable:
    """What a loop needs to replay a captured step of an optimizer that was built with `capturable=True`."""

    _stepper: Stepper

    def phase(self) -> int | None:
        """Steps of one phase run the same operations. This is the next step's; None means run it eagerly."""
        self._stepper.was_asked_phase = True
        return self._stepper.phase()

    def replayed(self, steps: int = 1) -> None:
        """Count a step that was replayed. The step that was captured has counted itself."""
        self._stepper.replayed(steps)
