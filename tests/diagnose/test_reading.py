import numpy as np
import pytest

STEP = np.arange(600)
FALL = 1 + 3 * np.exp(-STEP / 60)
LATE = STEP >= 400
EPOCH = STEP // 100


@pytest.fixture(params=[0, 1, 2])
def noise(request):
    return np.random.default_rng(request.param).normal(0, 0.03, len(STEP))


def said(found):
    return " ".join([found.evidence, *found.findings, *(note.text for note in found.advice)])


def now_and_then(values, every=20):
    return [value if step % every == every - 1 else None for step, value in enumerate(values.tolist())]


def test_a_rising_held_out_loss_is_overfitting_from_its_lowest(diagnosed, noise):
    found = diagnosed(loss=FALL + noise, val_loss=now_and_then(FALL + STEP / 400 + noise))
    assert found.overfits and not found.unstable
    assert 140 < found.runs[0].overfitting.step < 240  # without noise, 180
    assert "Nothing needs fixing" not in said(found)
    assert found.command == "optadvisor recommend train.py --steps 600"


@pytest.mark.parametrize("every", [1, 20, 60])
def test_a_noisy_held_out_loss_is_not(diagnosed, noise, every):
    assert not diagnosed(loss=FALL + noise, val_loss=now_and_then(FALL + 2 * noise[::-1], every)).overfits


def test_a_few_epochs_can_show_overfitting(diagnosed):
    found = diagnosed(
        epoch=[1, 2, 3, 4], loss=[2.0, 1, 0.5, 0.2], val_loss=[1.5, 1.1, 1.6, 2.8], step=[0] * 4
    )
    assert found.too_few_points and "overfits from epoch 2 on" in said(found)


def test_a_few_epochs_can_show_an_explosion(diagnosed):
    assert diagnosed(loss=[2.3, 1.9, 14.0, 380.0]).behavior == "diverged"
    assert diagnosed(loss=[2.3, 1.9, 2.4]).too_few_points


def test_a_held_out_nan_is_not_passed_over(diagnosed):
    found = diagnosed(loss=FALL, val_loss=now_and_then(np.where(LATE, np.nan, FALL)))
    assert "'val_loss' is not finite from step 419" in said(found)
    assert "Nothing needs fixing" not in said(found)


@pytest.mark.parametrize("size", [0.3, 1, 5])
def test_a_jump_that_never_recovers_is_divergence(diagnosed, noise, size):
    found = diagnosed(loss=FALL + noise + size * LATE)
    assert (found.behavior, found.command) == ("diverged", "optadvisor recommend train.py --unstable")
    assert "At step 400" in found.evidence


@pytest.mark.parametrize(
    ("column", "values", "size"),
    [("lr", (1e-4, 1e-3), 0.5), ("dataset", ("web", "code"), 5), ("seq_len", (4096, 512), 0.5)],
)
def test_a_step_that_follows_a_change_is_not_instability(diagnosed, noise, column, values, size):
    found = diagnosed(loss=FALL + noise + size * LATE, **{column: np.array(values)[LATE.astype(int)]})
    assert (found.behavior, len(found.runs)) == ("asymptotic", 1)
    assert "At step 400 the loss steps up" in said(found)


def test_a_rate_that_ruins_the_run_is_no_excuse(diagnosed, noise):
    found = diagnosed(loss=FALL + noise + 3 * LATE, lr=np.where(LATE, 0.1, 1e-3))
    assert found.behavior == "diverged" and "rate rises from 1e-3 to 0.1" in said(found)


SHAPES = {
    "drops": (0.1 ** (STEP // 200), lambda rate: 0.6 * rate**0.4),
    "restarts": (1 + np.cos(np.pi * (STEP % 150) / 150), lambda rate: 0.3 * rate),
    "cycles": (np.abs(STEP % 100 - 50) / 50, lambda rate: 0.5 * rate),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_loss_may_follow_its_schedule(diagnosed, noise, shape):
    rate, effect = SHAPES[shape]
    assert diagnosed(loss=FALL + noise + effect(rate), lr=rate).behavior == "asymptotic"


def test_a_pattern_in_each_epoch_comes_from_the_data(diagnosed, noise):
    teeth = 3 - 0.4 * EPOCH + 0.3 * (STEP % 100) / 100
    assert diagnosed(loss=teeth + noise, epoch=EPOCH).behavior == "asymptotic"
    assert (
        diagnosed(loss=FALL + noise + 0.3 * np.sin(STEP * np.pi / 5), epoch=EPOCH).behavior == "oscillating"
    )


def test_an_epochs_running_mean_is_not_taken_for_spikes(diagnosed, noise):
    means = (FALL + 12 * noise).reshape(-1, 50).cumsum(axis=1) / np.arange(1, 51)
    found = diagnosed(loss=means.ravel(), epoch=STEP // 50)
    assert found.behavior == "asymptotic" and "mean so far" in said(found)


def test_the_gradient_norm_explains_a_spike(diagnosed, noise):
    loss = FALL + noise + 2 * LATE * np.exp(-np.abs(STEP - 400) / 4)
    found = diagnosed(loss=loss, grad_norm=np.where(STEP == 399, 40, 1.0))
    assert found.behavior == "mixed"
    assert "usually 1, reaches 40" in said(found) and "at about 2," in said(found)
    assert "stays near its usual" in said(diagnosed(loss=loss, grad_norm=1 + noise))


def test_the_warm_up_explains_a_blow_up(diagnosed):
    found = diagnosed(loss=np.where(STEP < 200, FALL, np.nan), lr=np.minimum(STEP, 300) * 1e-5)
    assert "not finite from step 200 on" in found.evidence
    assert "taken the rate to 2e-3" in said(found)


def test_a_level_loss_is_stalled_only_from_the_start(diagnosed, noise):
    assert diagnosed(loss=1 + noise).behavior == "stalled"
    assert diagnosed(loss=2.3 + FALL / 1000).behavior == "stalled"
    found = diagnosed(loss=1 + noise, step=9000 + STEP)
    assert "starts at step 9,000" in found.evidence
    assert "gradients" not in said(found) and "Nothing needs fixing" not in said(found)


def test_smoothed_noise_is_not_instability(diagnosed):
    for seed in range(12):
        noise = np.convolve(np.random.default_rng(seed).normal(0, 0.25, 650), 0.8 ** np.arange(51), "valid")
        assert diagnosed(loss=FALL + noise).behavior == "asymptotic"
