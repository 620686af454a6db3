"""The analogues as mixes of a few surfaces, and the prior that has not seen one data set."""

from functools import cache

import numpy as np

from benchmarks.yardstick import DATA_SET, DEVELOPMENT
from benchmarks.yardstick.rate_law import features, rate_law
from benchmarks.yardstick.surfaces import surface
from optadvisor.forecast.prior import LINES, SELDOM_SWEPT, Prior, looks_pretrained, stored_prior, traits_of

SURFACES = 32  # beside the mean


@cache
def _grid(name):
    return surface(name).grid([surface(donor) for donor in DEVELOPMENT]).astype(np.float32)


def traits(name):
    return traits_of(surface(name).profile, looks_pretrained(surface(name).profile))


def _importance(grids):
    """Of each cell. What counts is the real run, and settings that are near the best in some analogues."""
    behind = grids - grids.min((1, 2, 5), keepdims=True)
    importance = np.exp(-2 * behind).mean(0) + 1e-3
    importance[:, :, 0] *= 4
    importance[:, :, 6:] /= 4
    importance[[LINES.index(line) for line in SELDOM_SWEPT]] /= 4
    importance[3:, 1:] /= 4
    return (importance / importance.sum()).ravel()


@cache
def arrays(names):
    """The surfaces are principal components. A step of 1 in a mix moves the scores that count by one unit."""
    grids = np.stack([_grid(name) for name in names])
    importance = _importance(grids)
    flat = np.column_stack([grids.reshape(len(names), -1), [surface(name).untrained for name in names]])
    flat = (flat - flat[:, :-1] @ importance[:, None]).astype(np.float32)
    apart = flat - flat.mean(0)
    variances, directions = np.linalg.eigh((apart[:, :-1] * importance) @ apart[:, :-1].T)
    sizes, directions = (
        np.sqrt(variances[: -SURFACES - 1 : -1].clip(1e-6)),
        directions[:, : -SURFACES - 1 : -1],
    )
    surfaces = np.column_stack([flat.mean(0), apart.T @ directions / sizes])
    return {
        "surfaces": surfaces[:-1].reshape(*grids.shape[1:], -1).astype(np.float32),
        "untrained": surfaces[-1].astype(float),
        "mixes": np.column_stack([np.ones(len(names)), directions * sizes]).astype(float),
        "traits": np.array([traits(name) for name in names]),
        "log_units": np.log([surface(name).unit for name in names]),
        "shifts": np.array([surface(name).centre - features(name) @ rate_law(names) for name in names]),
    }


def mix_of(name, names):
    """The mix of these analogues' surfaces that is nearest to a workload."""
    surfaces = arrays(names)["surfaces"].reshape(-1, SURFACES + 1)
    importance = _cached_importance(names)
    return np.array([1, *((_grid(name).ravel() - surfaces[:, 0]) * importance) @ surfaces[:, 1:]])


@cache
def _cached_importance(names):
    return _importance(np.stack([_grid(name) for name in names]))


def others(workload, names):
    return tuple(name for name in names if DATA_SET[name] != DATA_SET[workload])


def prior_without(workload, fit=None):
    """With no analogue from this workload's data set, and a law of rates that has not seen it."""
    fit = fit or stored_prior().fit
    names = others(workload, fit.analogues)
    return Prior(fit.model_copy(update={"analogues": names, "rate_law": rate_law(names)}), **arrays(names))
