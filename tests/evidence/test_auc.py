import numpy as np
import pytest

from optadvisor.evidence.auc import auc


def test_auc_is_the_sum_of_losses():
    assert auc([3, -1, 0.5]) == auc([3, -1, 0.5], [7, 8, 9]) == 2.5
    assert auc([]) == 0
    assert np.isnan(auc([1, np.nan]))


def test_an_unevenly_thinned_log_gives_the_whole_runs_sum():
    losses = 1 + np.exp(-np.arange(5000) / 400)
    steps = np.unique(np.geomspace(1, 5000, 200).round().astype(int)) - 1
    assert auc(losses[steps], steps) == pytest.approx(losses.sum(), rel=1e-4)


def test_steps_must_rise():
    with pytest.raises(ValueError, match="increasing"):
        auc([1, 2], [5, 5])
