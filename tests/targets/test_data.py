"""Held-out data never leaks, and the user's loader keeps its meaning."""

from collections import Counter

import pytest
import torch

from optadvisor.errors import InputError
from optadvisor.targets.model_file import streams
from optadvisor.trials.scoring import held_out_batches
from tests.loaded import trial

# Each example carries its identity as a third element.
IDS = "ID = torch.arange(1000)\nDATA = TensorDataset(X, Y, ID)\n"
FIXED = "[(X[at : at + 20], Y[at : at + 20], ID[at : at + 20]) for at in range(0, 1000, 20)]"
SPLITTABLE = {
    "shuffled": ("DataLoader(DATA, 16, shuffle=True)", "examples"),
    "in order": ("DataLoader(DATA, 16)", "batches"),
    "dataset": ("DATA", "examples"),
    "subset": ("DataLoader(torch.utils.data.Subset(DATA, range(500)), 16, shuffle=True)", "examples"),
    "with replacement": ("DataLoader(DATA, 16, sampler=WeightedRandomSampler(ID + 1.0, 1000))", "examples"),
    "batch sampler": ("DataLoader(DATA, batch_sampler=[*ID.view(50, 20).tolist()])", "batches"),
    "whole-batch sampler": (
        "DataLoader(DATA, None, sampler=BatchSampler(RandomSampler(DATA), 16, True))",
        "examples",
    ),
    "list": (FIXED, "batches"),
    "generator": (f"(batch for batch in {FIXED})", "batches"),
}


def with_loader(load, loader, more=""):
    imports = "from torch.utils.data import BatchSampler, RandomSampler, SubsetRandomSampler, WeightedRandomSampler\n"
    return load(f"{imports}{IDS}def train_dataloader():\n    return {loader}\n{more}")


def ids(batches):
    return [identity for batch in batches for identity in batch[2].tolist()]


@pytest.mark.parametrize(("loader", "kind"), SPLITTABLE.values(), ids=SPLITTABLE)
def test_no_held_out_example_is_trained_on(load, loader, kind):
    loaded = with_loader(load, loader)
    held_out = set(ids(loaded.workload.held_out))
    assert loaded.profile.held_out == kind
    assert len(held_out) >= 60
    for fraction, seed in ((1.0, 0), (1.0, 7), (0.25, 7)):
        assert not held_out & set(ids(loaded.batches(200, fraction, seed)))


@pytest.mark.parametrize(
    "loader",
    [
        "((X[i], Y[i], ID[i]) for i in torch.randperm(1000).split(20))",
        "((X[i], Y[i], ID[i]) for i in (torch.randint(1000, (20,)) for _ in iter(int, 1)))",
        # The same batches under any seed, but each example is in several of them.
        "((X[i], Y[i], ID[i]) for i in torch.randint(1000, (200, 20), generator=torch.Generator()))",
        # Made anew in another order each time, so an index does not name an example.
        "DataLoader(TensorDataset(*DATA[torch.randperm(1000)]), 16)",
        "DataLoader(TensorDataset(X[:40], Y[:40], ID[:40]), 16)",
    ],
)
def test_data_that_cannot_be_split_is_scored_on_upcoming_batches(load, loader):
    loaded = with_loader(load, loader)
    assert (loaded.profile.held_out, loaded.profile.smallest_fraction) == ("upcoming", 1)
    assert loaded.train(trial(steps=70))[0].status == "ok"


def test_the_sampler_keeps_its_weights_and_its_batch_size(load):
    loaded = with_loader(
        load, "DataLoader(DATA, 24, sampler=WeightedRandomSampler(1 + 8.0 * (ID < 500), 1000))"
    )
    batches = loaded.batches(150)
    assert {len(batch[0]) for batch in batches} == {24}
    assert Counter(identity < 500 for identity in ids(batches))[True] / len(ids(batches)) == pytest.approx(
        0.9, abs=0.03
    )


def test_examples_outside_the_sampler_are_never_touched(load):
    loaded = with_loader(load, "DataLoader(DATA, 16, sampler=SubsetRandomSampler(range(600)))")
    assert max(ids(loaded.workload.held_out + loaded.batches(100))) < 600


def test_a_scale_model_repeats_a_fraction_of_the_data(load):
    loaded = with_loader(load, "DataLoader(DATA, 16, shuffle=True)")
    assert len(set(ids(loaded.batches(100, 0.25)))) == 200


@pytest.mark.parametrize(
    "loader", ["DataLoader(DATA, 4)", "iter(DataLoader(DATA, 4))", "list(DataLoader(DATA, 4))"]
)
def test_sorted_validation_data_is_sampled_evenly_and_bounded(load, loader):
    loaded = with_loader(load, "DATA", f"def val_dataloader():\n    return {loader}")
    assert len(loaded.workload.held_out) == 64
    scored = ids(held_out_batches(loaded.workload, iter(()), 24))
    assert scored == sorted(scored) and 450 < sum(scored) / len(scored) < 550


def test_an_endless_validation_stream_is_bounded(load):
    loaded = load("def val_dataloader():\n    while True:\n        yield X[:8], Y[:8]")
    assert len(loaded.workload.held_out) == 64


AUGMENTED = """
import numpy as np
rng = np.random.default_rng(3)
class Noisy(torch.utils.data.Dataset):
    def __len__(self): return 300
    def __getitem__(self, at): return X[at] + torch.rand(6) + float(rng.random()), Y[at]
def train_dataloader():
    return DataLoader(Noisy(), 30, generator=torch.Generator().manual_seed(1))
"""


def test_augmentation_is_fresh_in_every_epoch(load):
    rows = torch.cat([batch[0] for batch in load(AUGMENTED).batches(24)])
    assert len(rows.unique(dim=0)) == len(rows)


def test_batches_depend_on_the_seed_alone(load):
    first = load(AUGMENTED).batches(20, seed=5)
    again = load(AUGMENTED)
    again.train(trial(seed=9))
    assert all(torch.equal(a[0], b[0]) for a, b in zip(first, again.batches(20, seed=5), strict=True))


def test_past_the_cache_cap_batches_are_made_again_from_the_seed(load, monkeypatch):
    cached = load(AUGMENTED).batches(300)
    monkeypatch.setattr(streams, "CACHE_BYTES", 20_000)
    loaded = load(AUGMENTED)
    for _ in range(2):
        assert all(torch.equal(a[0], b[0]) for a, b in zip(cached, loaded.batches(300), strict=True))
    assert loaded.workload.streams._bytes() < 60_000


def test_an_iterator_that_stays_dry_is_named(load):
    with pytest.raises(InputError, match="train_dataloader gave no batches"):
        load("ONCE = iter([(X[:8], Y[:8])] * 3)\ndef train_dataloader(): return ONCE")


@pytest.mark.parametrize(
    ("changes", "steps"),
    [("", 126), ("ACCUMULATE = 4", 32), ("def train_dataloader(): yield from [(X, Y)] * 7", 14)],
)
def test_epochs_become_steps(load, changes, steps):
    assert load(changes, epochs=2).profile.steps == steps


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_loader_workers_and_a_lambda_collate(load, monkeypatch, start_method):
    monkeypatch.setattr("multiprocessing.get_start_method", lambda: start_method)
    loaded = load(
        """
        def train_dataloader():
            collate = lambda rows: torch.utils.data.default_collate(rows)
            return DataLoader(TensorDataset(X, Y), 16, shuffle=True, num_workers=1, collate_fn=collate)
        """
    )
    assert loaded.train()[0].status == "ok"


def test_a_loader_that_augments_when_it_is_made_is_made_again_each_epoch(load):
    loaded = with_loader(
        load, "DataLoader(TensorDataset(X + torch.rand(6), Y), 250)", "val_dataloader = lambda: DATA"
    )
    rows = torch.cat([batch[0] for batch in loaded.batches(12)])
    assert len(rows.unique(dim=0)) == len(rows)


def test_an_unseeded_random_split_is_the_same_for_training_and_validation(load):
    split = "torch.utils.data.random_split(DATA, [800, 200])"
    loaded = with_loader(load, f"{split}[0]", f"def val_dataloader(): return {split}[1]")
    assert not set(ids(loaded.workload.held_out)) & set(ids(loaded.batches(60, seed=3)))
