"""Updating many tensors at once, and replaying a captured step, change nothing but the cost."""

import copy
from pathlib import Path

import pytest
import torch
from torch.optim.lr_scheduler import LambdaLR
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from optadvisor import optim
from optadvisor.optim.lanes import LaneOptimizer
from tests.optim.training import (
    assert_same,
    built,
    class_of,
    draw,
    every_row,
    every_variant,
    gradients,
    settings_for,
    train,
    warm_then_decay,
)

LAYER = [(4, 4), (4,), (3, 2, 2, 2), ()]
# Written by version 0.1: the weights and `state_dict` of `built(name, draw(RELEASED_SHAPES, 0))` at step 11.
RELEASED = torch.load(Path(__file__).with_name("released_states.pt"), weights_only=True)
RELEASED_SHAPES = [(3, 3), (3, 3), (2,)]


class Graph(TorchDispatchMode):
    """Records operations as a captured graph does: with their floats frozen, and their tensors by place."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in ("_local_scalar_dense", "nonzero", "lift_fresh")
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        fresh = {}
        for operation, args, kwargs, recorded in self.calls:
            args, kwargs = tree_map(lambda x: fresh.get(id(x), x), (args, kwargs))
            results = tree_leaves(operation(*args, **kwargs))
            fresh.update(zip(map(id, tree_leaves(recorded)), results, strict=True))


class Replays:
    """Takes each step eagerly, or by the graph of its phase."""

    def __init__(self, optimizer):
        self.optimizer, self.graphs, self.count = optimizer, {}, 0

    def step(self, *arguments):
        if (phase := self.optimizer.phase()) is None:
            self.optimizer.step(*arguments)
        elif phase in self.graphs:
            self.graphs[phase].replay()
            self.optimizer.replayed()
            self.count += 1
        else:
            with self.graphs.setdefault(phase, Graph()):
                self.optimizer.step(*arguments)


@every_variant
def test_every_way_of_stepping_agrees_while_gradients_come_and_go(name, variant):
    def run(**execution):
        weights = draw(LAYER * 3, seed=0)
        optimizer = built(name, weights, **variant, **execution)
        scheduler = LambdaLR(optimizer, warm_then_decay)
        for step in range(12):
            for index, (w, g) in enumerate(zip(weights, gradients(name, weights, step), strict=True)):
                w.grad = None if (index // len(LAYER), step) in ((0, 3), (1, 5), (2, 0)) else g
            optimizer.step()
            scheduler.step()
        return weights

    expected = run(foreach=False)
    assert_same(run(foreach=True), expected, 1e-8)
    assert_same(run(foreach=True, capturable=True), expected, 1e-8)


@every_row
@pytest.mark.parametrize("capturable", [False, True])
def test_twelve_layers_launch_no_more_than_two(name, capturable):
    def launches(layers):
        weights = draw(LAYER * layers, seed=0)
        optimizer = built(name, weights, foreach=True, capturable=capturable)
        train(name, optimizer, weights, 2)
        with Graph() as graph:
            optimizer.step()
        return len(graph.calls)

    assert launches(12) == launches(2)


@every_variant
def test_replays_in_float32_equal_eager_steps_and_are_counted(name, variant):
    def run(replay):
        weights, rate = [w.float() for w in draw([*LAYER * 2, (5, 2)], seed=0)], torch.tensor(0.01).float()
        optimizer = built(name, weights, steps=16, **variant | {"lr": rate}, capturable=True)
        stepper = Replays(optimizer) if replay else optimizer
        for w in weights:
            w.grad = torch.zeros_like(w)
        for step in range(16):
            torch._foreach_copy_([w.grad for w in weights], gradients(name, weights, step))
            rate.fill_(0.01 * warm_then_decay(step))
            stepper.step()
        assert not replay or stepper.count > 8
        return weights, [state["step"] for state in optimizer.state.values()]

    (replayed, counts), (eager, expected) = run(replay=True), run(replay=False)
    assert_same(replayed, eager, 0)
    assert counts == expected


@every_row
def test_replayed_lanes_equal_plain_ones(name):
    def run(capturable):
        weights, peaks = draw([(2, *shape) for shape in LAYER * 2], seed=0), torch.tensor([0.01, 0.003])
        rates, grads = peaks.clone(), [torch.zeros_like(w) for w in weights]
        settings = settings_for(name, 12) | {"lr": rates, "capturable": capturable, "foreach": capturable}
        stepper = Replays(LaneOptimizer(class_of(name), [{"params": weights}], **settings))
        for step in range(12):
            torch._foreach_copy_(grads, gradients(name, weights, step))
            rates.copy_(peaks * warm_then_decay(step))
            stepper.step(grads)
        assert (stepper.count > 4) == capturable
        return weights

    assert_same(run(capturable=True), run(capturable=False), 1e-8)


@pytest.mark.parametrize("name", ["nadam", "muon", "prodigy"])
def test_replays_that_nobody_reports_are_saved_too(name):
    weights, expected = draw(LAYER * 2, seed=0), draw(LAYER * 2, seed=0)
    optimizer, plain = built(name, weights, capturable=True), built(name, expected)
    train(name, optimizer, weights, 2)
    with Graph() as graph:
        optimizer.step()
    graph.replay()
    resumed = built(name, weights)
    resumed.load_state_dict(optimizer.state_dict())
    resumed.step()
    train(name, plain, expected, 2)
    for _ in range(3):
        plain.step()
    assert_same(weights, expected)


def test_a_capture_that_would_be_wrong_is_refused(monkeypatch):
    weights = draw(LAYER, seed=0)
    plain, soap = optim.Adam(weights), optim.SOAP(weights, capturable=True)
    for optimizer in (plain, soap):
        train("adam", optimizer, weights, 3)
    for question in ("is_initialized", "is_current_stream_capturing"):
        monkeypatch.setattr(torch.cuda, question, lambda: True)
    with pytest.raises(RuntimeError, match="capturable=True"):
        plain.step()
    with pytest.raises(RuntimeError, match="not all alike"):
        soap.step()
    assert soap.phase() == 0
    soap.step()


@every_row
def test_a_state_that_is_copied_or_replaced_goes_on_exactly(name):
    weights = draw(LAYER * 2, seed=0)
    train(name, optimizer := built(name, weights), weights, 5)
    twins, twin = copy.deepcopy((weights, optimizer))
    for w, state in twin.state.items():  # as Lightning does when it moves an optimizer
        twin.state[w] = copy.deepcopy(state)
    for step in range(5, 12):
        for each, their_weights in ((optimizer, weights), (twin, twins)):
            train(name, each, their_weights, [step])
        for w, state in twin.state.items():
            twin.state[w] = copy.deepcopy(state)
    assert_same(twins, weights, 0)


@pytest.mark.parametrize("name", ["adamw", "lamb"])
def test_one_parameters_state_can_be_reset(name):
    runs = []
    for foreach in (False, True):
        weights = draw([(4, 4)] * 3, seed=0)
        train(name, optimizer := built(name, weights, foreach=foreach), weights, 3)
        optimizer.state[weights[1]].clear()
        runs.append(train(name, optimizer, weights, range(3, 6)))
    assert_same(*runs)


def test_the_default_keeps_the_decay_of_half_precision_weights():
    runs = []
    for foreach in (False, None):
        weights = [w.half() for w in draw([(50,)] * 2, seed=0)]
        for w in weights:
            w.grad = torch.zeros_like(w)
        optim.SGDW(weights, 0.008, weight_decay=0.1, foreach=foreach).step()
        runs.append(weights)
    assert_same(*runs, 0)


def test_a_parameter_that_leaves_a_stack_does_not_keep_it_alive():
    weights = draw([(4, 4)] * 3, seed=0)
    train("muon", optimizer := optim.Muon(weights), weights, 2)
    weights[0].grad = None
    optimizer.step()
    assert optimizer.state[weights[0]]["momentum_buffer"].untyped_storage().nbytes() == weights[0].nbytes


@pytest.mark.parametrize("name", RELEASED)
def test_a_state_saved_by_the_first_release_goes_on(name):
    weights, saved = copy.deepcopy(RELEASED[name])
    optimizer, expected = built(name, weights), draw(RELEASED_SHAPES, seed=0)
    optimizer.load_state_dict(saved)
    train(name, built(name, expected), expected, 20)
    assert_same(train(name, optimizer, weights, range(11, 20)), expected, 1e-8)
