"""Behaviour that belongs to one optimizer, or that no oracle has."""

import math

import pytest
import torch
from torch.optim.lr_scheduler import LambdaLR

from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.optim.lanes import LaneOptimizer
from tests.optim.oracles import TABLE, schedule_free
from tests.optim.training import assert_same, class_of, draw, start, train, warm_then_decay


def moves(optimizer, w, grads):
    """The change of w at each step."""
    changes = []
    for g in grads:
        before, w.grad = w.clone(), g
        optimizer.step()
        changes.append(w - before)
    return changes


@pytest.mark.parametrize("shape", [(6, 6), (4, 20), (20, 4), (4, 3, 2, 2), (130, 140), (200, 130)])
def test_muon_applies_its_polynomial_to_the_singular_values(shape):
    w, g = draw([shape, shape], seed=0)
    u, values, vt = torch.linalg.svd(g.flatten(1) / g.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    rate = math.sqrt(max(1, len(u) / vt.shape[1]))
    assert_same(moves(optim.Muon([w], lr=1, weight_decay=0), w, [g]), [(-rate * u * values @ vt).view(shape)])


def test_muon_is_within_bfloat16s_error_of_torchs():
    w, g = draw([(16, 32), (16, 32)], seed=0)
    ours, theirs = (moves(cls([w], weight_decay=0), w, [g])[0] for cls in (optim.Muon, torch.optim.Muon))
    assert (ours - theirs).norm() < 0.03 * ours.norm()


@pytest.mark.parametrize("rows", [64, 160])
def test_muon_in_float32_is_accurate_on_a_gradient_of_low_rank(rows):
    left, right = draw([(rows, 2), (2, 256)], seed=0)
    found = []
    for dtype in (torch.float32, torch.float64):
        w = torch.zeros(rows, 256, dtype=dtype)
        found += moves(optim.Muon([w], lr=1), w, [(left @ right).to(dtype)])
    assert (found[0] - found[1]).norm() < 0.01 * found[1].norm()


def test_a_diverged_lane_leaves_muons_other_large_matrices_alone():
    w, g = draw([(2, 120, 130)] * 2, seed=0)
    g[0], alone = torch.nan, w[1].clone()
    LaneOptimizer(optim.Muon, [{"params": [w]}]).step([g])
    moves(optim.Muon([alone]), alone, [g[1]])
    assert_same([w[1]], [alone])


@pytest.mark.parametrize("shape", [(130, 130), (6, 7, 3, 3), (4, 40, 3), (5, 5, 1, 1)])
def test_soaps_shortcuts_for_long_and_short_axes_change_nothing(shape):
    ours, theirs = draw([shape], seed=0), draw([shape], seed=0)
    for cls, weights in ((optim.SOAP, ours), (TABLE["soap"].oracle, theirs)):
        train(
            "soap",
            cls(weights, precondition_frequency=3, max_precondition_dim=10 if 40 in shape else 200),
            weights,
            8,
        )
    assert_same(ours, theirs, 1e-4)


def test_muon_hands_vectors_and_marked_groups_to_adamw():
    ours, theirs = (draw([(5,), (4, 3)], seed=0) for _ in range(2))
    train("muon", optim.Muon([{"params": ours[:1]}, {"params": ours[1:], "use_muon": False}]), ours, 10)
    assert_same(ours, train("muon", torch.optim.AdamW(theirs, weight_decay=0.1), theirs, 10))


@pytest.mark.parametrize("name", ["muon", "soap"])
def test_a_stack_of_experts_equals_its_matrices_apart(name):
    stack, *grads = draw([(2, 3, 4, 4)] * 14, seed=0)
    alone, rates, marked = stack[1].clone(), torch.tensor([0.1, 0.02]), card(name).probe.stacked_group
    apart = [matrix.clone() for matrix in alone]
    betas = (0.9, torch.tensor([0.5, 0.8]))
    lanes = LaneOptimizer(class_of(name), [{"params": [stack], **marked}], lr=rates, betas=betas)
    optimizer = class_of(name)([{"params": [alone], **marked}, {"params": apart}], lr=0.02, betas=(0.9, 0.8))
    for g in grads:
        lanes.step([g])
        for w, part in zip([alone, *apart], [g[1], *g[1]], strict=True):
            w.grad = part
        optimizer.step()
    assert_same(alone, apart)
    assert_same(stack[1], apart)


@pytest.mark.parametrize("shape", [(3, 9), (9, 3)])
def test_soap_leaves_long_axes_alone(shape):
    ours, theirs = draw([shape], seed=0), draw([shape], seed=0)
    train("soap", optimizer := optim.SOAP(ours, max_precondition_dim=5), ours, 25)
    assert_same(ours, train("soap", TABLE["soap"].oracle(theirs, max_precondition_dim=5), theirs, 25), 1e-6)
    assert [x.shape for name, x in optimizer.state[ours[0]].items() if "basis" in name] == [(3, 3)]


def test_schedule_free_leaves_its_average_after_the_last_step_and_can_go_on():
    name = "schedule-free-adamw"
    ours, theirs = start(name), start(name)
    optimizer, oracle = optim.ScheduleFreeAdamW(ours, total_steps=10), schedule_free(theirs)
    train(name, optimizer, ours, 10)
    train(name, oracle, theirs, 10)
    oracle.eval()
    assert_same(ours, theirs)
    optimizer.eval()
    assert_same(ours, theirs)

    oracle.train()
    optimizer.step()  # both repeat their last gradient, which the oracle overwrites
    for w, other in zip(ours, theirs, strict=True):
        other.grad = w.grad.clone()
    oracle.step()
    assert_same(ours, theirs)


def test_schedule_free_lanes_show_each_lanes_average():
    w, *grads = draw([(2, 3)] * 6, seed=0)
    alone = w[1].clone()
    lanes = LaneOptimizer(optim.ScheduleFreeAdamW, [{"params": [w]}], betas=(torch.tensor([0.9, 0.5]), 0.99))
    for g in grads:
        lanes.step([g])
    moves(optimizer := optim.ScheduleFreeAdamW([alone], betas=(0.5, 0.99)), alone, [g[1] for g in grads])
    training = w.clone()
    lanes.eval()
    optimizer.eval()
    assert_same([w[1]], [alone])
    assert not torch.equal(w, training)
    lanes.train()
    assert_same([w], [training])


def test_the_handover_is_nesterov_at_adamws_step_length_and_never_longer():
    w, g = draw([(50,), (50,)], seed=0)
    optimizer = optim.AdamWToNAG([w], lr=0.01, weight_decay=0, switch_step=200)
    *_, last_adamw, first_nag, smaller, spike = moves(optimizer, w, [g] * 201 + [-g, 1e6 * g])
    assert_same([last_adamw], [-0.01 * g.sign()], 1e-6)
    assert_same([first_nag], [-g / g.norm() * last_adamw.norm()])
    assert_same([smaller], [first_nag * (0.9 * 0.8 - 0.1)])
    assert spike.norm() == pytest.approx(last_adamw.norm())


def test_swats_switches_and_a_scheduler_still_scales_it():
    weights = start("swats")
    train("swats", optimizer := optim.SWATS(weights, **TABLE["swats"].settings), weights, 12)
    group = optimizer.param_groups[0]
    assert group["whole_model"]["gain"] > 0
    group["lr"] /= 4
    (move,) = moves(optimizer, weights[0], [weights[0].grad])
    velocity = optimizer.state[weights[0]]["momentum_buffer"]
    assert_same([move], [-0.005 * group["whole_model"]["gain"] * (1 - 0.8) * velocity])


def test_one_steady_scalar_does_not_switch_the_whole_of_swats():
    scalar, w = torch.zeros(()), torch.zeros(20)
    optimizer = optim.SWATS([scalar, w])
    scalar.grad = torch.ones(())
    moves(optimizer, w, draw([(20,)] * 20, seed=0))
    assert optimizer.param_groups[0]["whole_model"]["gain"] == 0


def test_rprop_starts_from_its_own_rate_under_a_warm_up():
    optimizer = optim.Rprop([w := torch.zeros(1)], lr=0.1)
    optimizer.param_groups[0]["lr"] = 0.001
    assert_same(moves(optimizer, w, [torch.ones(1)]), [-0.001])
    optimizer.param_groups[0]["lr"] = 0.1
    assert_same(moves(optimizer, w, [torch.ones(1)]), [-0.12])


@pytest.mark.parametrize("name", ["adabound", "adamod", "madgrad", "prodigy"])
def test_follows_a_schedule_as_its_oracle_does(name):
    runs = []
    for cls in (class_of(name), TABLE[name].oracle):
        optimizer = cls(weights := start(name), **TABLE[name].settings)
        runs.append(train(name, optimizer, weights, 25, LambdaLR(optimizer, warm_then_decay)))
    assert_same(*runs)


def test_asgd_keeps_torchs_average():
    averages = []
    for cls in (optim.ASGD, torch.optim.ASGD):
        optimizer = cls(weights := start("asgd"), t0=5)
        averages.append([optimizer.state[w]["ax"] for w in train("asgd", optimizer, weights, 20)])
    assert_same(*averages)


@pytest.mark.parametrize(
    ("cls", "settings", "cause"),
    [
        (optim.Adam, {"betas": (0.9, 1.0)}, "betas must be below 1"),
        (optim.Adam, {"betas": (0.9,)}, "betas must be 2 numbers"),
        (optim.NAG, {"momentum": 0.0}, "needs a momentum"),
        (optim.Muon, {"adjust_lr_fn": "rms"}, "match_rms_adamw"),
        (optim.Rprop, {"etas": (1.2, 0.5)}, "etas"),
        (optim.ScheduleFreeAdamW, {"betas": (0.0, 0.9)}, "first beta"),
        (optim.AdamWToNAG, {"switch_step": torch.tensor([1, 2])}, "one number for all lanes"),
    ],
)
def test_a_bad_setting_is_named(cls, settings, cause):
    with pytest.raises(ValueError, match=cause):
        cls([torch.ones(2, 2)], **settings)


def test_sgdr_restarts_with_longer_cycles():
    optimizer = optim.SGD([torch.ones(1)], lr=1.0)
    scheduler, rates = optim.SGDR(optimizer, T_0=2, T_mult=2), []
    for _ in range(7):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    phases = [0, 1 / 2, 0, 1 / 4, 2 / 4, 3 / 4, 0]
    assert rates == pytest.approx([(1 + math.cos(math.pi * phase)) / 2 for phase in phases])
