"""What must hold for every optimizer."""

import copy
import io

import pytest
import torch
from torch.optim.lr_scheduler import LambdaLR

from optadvisor import optim
from optadvisor.catalog.cards import all_cards, card
from optadvisor.optim.lanes import LaneOptimizer
from optadvisor.optim.settings import COUNTS
from tests.optim.oracles import TABLE
from tests.optim.training import (
    assert_same,
    built,
    class_of,
    draw,
    every_row,
    every_variant,
    gradients,
    settings_for,
    start,
    train,
    warm_then_decay,
)


def probe_arguments(name, steps):
    probe = card(name).probe
    return {
        "lr": probe.start_lr,
        **probe.settings,
        **{key: round(share * steps) for key, share in probe.run_length.items()},
    }


def test_every_class_has_a_card_and_a_row():
    assert set(TABLE) == set(all_cards())
    assert {found.class_name for found in all_cards().values()} == set(optim.__all__) - {"SGDR"}


@every_variant
def test_agrees_with_its_oracle(name, variant):
    agree(name, TABLE[name].settings | variant)


@every_row
def test_has_its_oracles_defaults(name):
    agree(name, {})


def agree(name, settings):
    ours, theirs = start(name), start(name)
    train(name, class_of(name)(ours, **settings), ours, 50)
    train(name, TABLE[name].oracle(theirs, **settings), theirs, 50)
    assert_same(ours, theirs, TABLE[name].tolerance)
    assert (ours[0] - start(name)[0]).abs().max() > TABLE[name].tolerance


@pytest.mark.parametrize("name", [name for name in TABLE if card(name).torch_class])
def test_torchs_class_repeats_a_probe(name):
    runs = []
    for cls in (class_of(name), getattr(torch.optim, card(name).torch_class)):
        weights = start(name)
        optimizer = cls(weights, **probe_arguments(name, 20), weight_decay=0.01)
        runs.append(train(name, optimizer, weights, 20, LambdaLR(optimizer, warm_then_decay)))
    assert_same(*runs)


def scaled(value, factor):
    if isinstance(value, tuple):
        return tuple(scaled(element, factor) for element in value)
    return value * factor if isinstance(value, float) else value


@every_variant
def test_lanes_equal_separate_runs_beside_a_diverged_one(name, variant):
    cls, steps, factors = class_of(name), 16, torch.tensor([1.0, 0.95, 0.9])
    settings = cls.default_settings() | settings_for(name, steps) | variant
    if settings.get("nesterov"):
        settings.pop("dampening", None)

    def lane_settings(factor):
        return {key: value if key in COUNTS else scaled(value, factor) for key, value in settings.items()}

    # The lane axis is last in memory, so these views are not contiguous.
    stacked = [torch.stack([w] * 3, dim=-1).movedim(-1, 0) for w in start(name)]
    lanes = LaneOptimizer(cls, [{"params": stacked}], **lane_settings(factors))
    for step in range(steps):
        each = [gradients(name, [w[lane] for w in stacked], step) for lane in range(3)]
        each[1] = [g * (torch.nan if step % 2 else torch.inf) for g in each[1]]
        lanes.param_groups[0]["lr"] = settings["lr"] * factors * warm_then_decay(step)
        lanes.step([torch.stack(grads) for grads in zip(*each, strict=True)])
    for lane in (0, 2):
        alone = start(name)
        optimizer = cls(alone, **lane_settings(factors[lane].item()))
        train(name, optimizer, alone, steps, LambdaLR(optimizer, warm_then_decay))
        assert_same([w[lane] for w in stacked], alone)


@every_row
def test_an_elementwise_group_may_be_flattened(name):
    options = card(name).probe.other_groups
    if class_of(name).is_elementwise(options):
        parts = start(name)
        flat = torch.cat([w.flatten() for w in parts])[None]
        optimizer = built(name, [{"params": parts, **options}])
        lanes = LaneOptimizer(class_of(name), [{"params": [flat], **options}], **settings_for(name, 12))
        for step in range(6):
            train(name, optimizer, parts, [step])
            lanes.step([torch.cat([w.grad.flatten() for w in parts])[None]])
        assert_same(flat, [torch.cat([w.flatten() for w in parts])])
    else:
        assert not card(name).capabilities.shardable


@every_row
def test_groups_keep_their_own_settings_however_they_were_added(name):
    def run(make):
        weights = draw([(4, 4), (4, 4)], seed=0)
        optimizers = make({"params": weights[:1], "name": "first"}, {"params": weights[1:], "lr": 3e-4})
        for step in range(12):
            for w, g in zip(weights, gradients(name, weights, step), strict=True):
                w.grad = g
            for optimizer in optimizers:
                optimizer.step()
        return weights

    def added_later(first, second):
        optimizer = built(name, [first])
        optimizer.add_param_group(second)
        return [optimizer]

    together = run(lambda *groups: [built(name, list(groups))])
    assert_same(together, run(added_later))
    assert not torch.equal(
        together[1], run(lambda first, second: [built(name, [first, {"params": second["params"]}])])[1]
    )
    if not TABLE[name].whole_model:
        assert_same(together, run(lambda *groups: [built(name, [group]) for group in groups]))


@every_row
def test_a_rate_of_zero_moves_nothing(name):
    weights = start(name)
    optimizer = built(name, weights)
    assert_same(train(name, optimizer, weights, 3, LambdaLR(optimizer, lambda step: 0.0)), start(name), 1e-15)


@every_row
def test_closures_and_grad_scaler_equal_the_plain_loop(name):
    def run(take_step):
        weights = [w.float().requires_grad_() for w in start(name)]
        optimizer = built(name, weights)
        for step in range(4):
            optimizer.zero_grad()
            take_step(optimizer, lambda: sum((w - 1).pow(4).sum() for w in weights) / 100, step)
        return weights

    def plain(optimizer, loss, step):
        loss().backward()
        optimizer.step()

    def with_closure(optimizer, loss, step):
        expected = loss()
        with torch.no_grad():
            assert optimizer.step(lambda: (value := loss(), value.backward())[0]) == expected

    scaler = torch.amp.GradScaler("cpu", init_scale=256.0)

    def with_scaler(optimizer, loss, step):
        for overflow in (torch.inf, 1.0) if step == 1 else (1.0,):
            optimizer.zero_grad()
            scaler.scale(loss() * overflow).backward()
            scaler.step(optimizer)
            scaler.update()

    expected = run(plain)
    assert_same(run(with_closure), expected, 0)
    assert_same(run(with_scaler), expected, 0)


@every_row
def test_frozen_and_unused_parameters_and_all_gradients_are_left_alone(name):
    weights, alone = start(name), start(name)
    frozen, unused = torch.ones(3, 3), torch.ones(3, 3, requires_grad=True)
    optimizer = built(name, [frozen, *weights, unused])
    train(name, optimizer, weights, 11)
    expected = gradients(name, weights, 11)
    train(name, optimizer, weights, [11])
    assert_same([w.grad for w in weights], expected, 0)
    assert_same(weights, train(name, built(name, alone), alone, 12), 0)
    assert_same([frozen, unused], [torch.ones(3, 3)] * 2, 0)

    optimizer.zero_grad()
    optimizer.step()
    unused.grad = torch.eye(3)
    optimizer.step()
    optimizer.step()
    assert_same(weights, alone, 0)
    assert unused.isfinite().all() and not torch.equal(unused, frozen)


@every_row
def test_complex_weights_are_pairs_of_real_ones_or_are_refused(name):
    (pairs,) = draw([(24,)], seed=0)
    w = torch.view_as_complex(pairs.clone().view(4, 3, 2))
    if not card(name).capabilities.complex_weights:
        with pytest.raises(ValueError, match="complex"):
            built(name, [w])
        return
    optimizer, real = built(name, [w]), built(name, [pairs])
    for step in range(12):
        train(name, real, [pairs], [step])
        w.grad = torch.view_as_complex(pairs.grad.view(4, 3, 2)).conj_physical().conj()
        optimizer.step()
    assert_same([torch.view_as_real(w).flatten()], [pairs])


@every_row
def test_channels_last_weights(name):
    runs = []
    for layout in (torch.contiguous_format, torch.channels_last):
        weights = [draw([(3, 2, 2, 2)], seed=0)[0].contiguous(memory_format=layout)]
        runs.append(train(name, built(name, weights), weights, 12))
        assert weights[0].is_contiguous(memory_format=layout)
    assert_same(*runs)


@every_row
def test_sparse_gradients_equal_dense_ones(name):
    classes = [class_of(name)]
    if card(name).capabilities.sparse_gradients:
        classes.append(getattr(torch.optim, card(name).torch_class))

    def run(cls, sparse):
        table = draw([(4, 4)], seed=0)[0].requires_grad_()
        optimizer = cls([table], **probe_arguments(name, 4))
        for rows in ([0, 2, 2], [1], [0, 3], [2]):
            optimizer.zero_grad()
            torch.nn.functional.embedding(torch.tensor(rows), table, sparse=sparse).sin().sum().backward()
            optimizer.step()
        return [table]

    for cls in classes:
        assert_same(run(cls, sparse=True), run(class_of(name), sparse=False))


@every_row
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_zero_weights_and_zero_gradients_stay_finite(name, dtype):
    weights = [torch.zeros(4, 3, dtype=dtype), torch.ones(4, 3, dtype=dtype), torch.zeros(3, dtype=dtype)]
    optimizer = class_of(name)(weights, **probe_arguments(name, 4))
    for size in (0, 0, 0, 1, 0, *[1] * 7):
        for w in weights:
            w.grad = torch.full_like(w, size)
        optimizer.step()
    assert all(w.isfinite().all() for w in weights)
    assert weights[0].sum() < 0


@every_row
@pytest.mark.parametrize("stop", [3, 14])
def test_resumes_from_a_saved_state(name, stop):
    def set_up(weights):
        optimizer = built(name, weights, steps=18)
        return optimizer, LambdaLR(optimizer, warm_then_decay)

    weights = start(name)
    optimizer, scheduler = set_up(weights)
    train(name, optimizer, weights, stop, scheduler)
    torch.save([weights, optimizer.state_dict(), scheduler.state_dict()], file := io.BytesIO())
    train(name, optimizer, weights, range(stop, 18), scheduler)

    resumed, *states = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    optimizer, scheduler = set_up(resumed)
    optimizer.load_state_dict(states[0])
    scheduler.load_state_dict(states[1])
    assert_same(train(name, optimizer, resumed, range(stop, 18), scheduler), weights, 0)


@every_row
def test_never_reads_a_value_from_the_device(name):
    """A tensor on the meta device has no values, so reading one raises."""
    weights = [torch.empty(shape, device="meta") for shape in [(4, 3), (3,)]]
    optimizer = built(name, weights, steps=3)
    for w in weights:
        w.grad = torch.empty_like(w)
    for _ in range(3):
        optimizer.step()
    assert optimizer.state[weights[0]]["step"] >= 2


@every_row
def test_refuses_what_it_cannot_honour(name):
    cls, weights = class_of(name), [torch.ones(2, 2)]
    for lr in (-1.0, float("nan")):
        with pytest.raises(ValueError, match="lr must be"):
            cls(weights, lr=lr)
    with pytest.raises(ValueError, match="maximize"):
        cls([{"params": weights, "maximize": True}])
    with pytest.raises(TypeError, match="momentun"):
        cls(weights, momentun=0.9)
    with pytest.raises(TypeError, match="momentun"):
        LaneOptimizer(cls, [{"params": weights}], momentun=0.9)


@every_row
def test_its_card_is_true(name):
    found, cls = card(name), class_of(name)
    defaults = {key: entry.default for key, entry in found.hyperparameters.items()}
    assert {
        key: tuple(value) if isinstance(value, list) else value for key, value in defaults.items()
    } == cls.default_settings()
    assert (found.decay == "none") == ("weight_decay" not in defaults)
    assert found.capabilities.averages_weights == hasattr(cls, "eval")

    weights = draw([(64, 64)], seed=0)
    optimizer = cls(weights, **probe_arguments(name, 100))
    train(name, optimizer, weights, 2)
    state = optimizer.state[weights[0]].values()
    tensors = [t for value in state for t in (value.values() if isinstance(value, dict) else [value])]
    size = sum(t.numel() for t in tensors if torch.is_tensor(t)) / weights[0].numel()
    assert size == pytest.approx(found.state_size, abs=0.05)

    for key, entry in found.hyperparameters.items():
        for search in entry.search:
            assert search.low < search.high
            for end in (search.low, search.high):
                value = end if search.index is None else copy.copy(entry.default)
                if search.index is not None:
                    value[search.index] = end
                cls(weights, **probe_arguments(name, 100) | {key: value})
