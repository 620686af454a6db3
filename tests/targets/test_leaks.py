"""What probes are scored on never occurs in what they train on, and samplers keep their batches."""

import pytest

from optadvisor.trials.scoring import held_out_batches

# Each example carries, last, the place where it begins in the series.
WINDOWS = """
series = torch.randn(3000, generator=torch.Generator().manual_seed(1)).cumsum(0)
pieces = series.unfold(0, 28, {stride})
pieces = {pieces}
DATA = TensorDataset(pieces[:, :24], pieces[:, 24:], {stride} * torch.arange(len(pieces)))
def make_model(): return nn.Linear(24, 4)
def train_dataloader(): return {loader}
"""
REPEATED = "ID = torch.randperm(2400, generator=_generator) % 300\nDATA = TensorDataset(X[ID], Y[ID], ID)\n"


def places(batches):
    return [place for batch in batches for place in batch[2].tolist()]


@pytest.mark.parametrize(
    ("stride", "pieces", "loader"),
    [
        (1, "pieces", "DATA"),
        (1, "pieces", "DataLoader(DATA, 32)"),
        (1, "pieces", "list(DataLoader(DATA, 8))"),
        (7, "pieces", "DATA"),
        (1, "(pieces - pieces.mean(1, keepdim=True)) / pieces.std(1, keepdim=True)", "DATA"),
    ],
)
def test_overlapping_windows_are_held_out_with_a_gap(load, stride, pieces, loader):
    loaded = load(WINDOWS.format(stride=stride, pieces=pieces, loader=loader))
    held, trained = set(places(loaded.workload.held_out)), set(places(loaded.batches(400)))
    assert len(held) >= 30 and len(trained) > 0.5 * 3000 / stride and not loaded.profile.leaks
    assert not {place + shift for place in held for shift in range(-27, 28)} & trained


def test_windows_that_were_shuffled_beforehand_are_known_to_leak(load):
    assert load(
        WINDOWS.format(stride=1, pieces="pieces[torch.randperm(len(pieces))]", loader="DATA")
    ).profile.leaks


@pytest.mark.parametrize("loader", ["DATA", "DataLoader(DATA, 16)"])
def test_equal_examples_stay_on_one_side(load, loader):
    loaded = load(f"{REPEATED}def train_dataloader(): return {loader}")
    held = set(places(loaded.workload.held_out))
    assert len(held) >= 40 and not held & set(places(loaded.batches(300))) and not loaded.profile.leaks


def test_a_scale_model_of_repeated_rows_holds_a_share_of_the_distinct_ones(load):
    loaded = load(f"{REPEATED}def train_dataloader(): return DATA")
    assert (len(set(places(loaded.batches(60, fraction=0.25)))), loaded.profile.redundancy) == (60, 8)


@pytest.mark.parametrize(
    ("loader", "leaks"),
    [
        ("((X[i], Y[i]) for i in torch.randperm(1000).split(20))", True),
        ("((X[i], Y[i]) for i in (torch.randint(1000, (20,)) for _ in iter(int, 1)))", True),
        ("((x, x[:, :1]) for x in (torch.randn(20, 6) for _ in iter(int, 1)))", False),
        ("[(X, Y)]", False),
    ],
)
def test_a_stream_leaks_if_the_run_comes_round_to_its_examples_again(load, loader, leaks):
    assert load(f"def train_dataloader(): return {loader}").profile.leaks == leaks


def test_examples_sorted_by_a_tight_class_are_no_overlap(load):
    loaded = load(
        """
        ID = torch.arange(1000)
        points = torch.randn(4, 24)[ID // 250] + 0.01 * torch.randn(1000, 24)
        def make_model(): return nn.Linear(24, 1)
        def train_dataloader(): return TensorDataset(points, Y, ID)
        """
    )
    assert {place // 250 for place in places(loaded.workload.held_out)} == {
        0,
        1,
        2,
        3,
    } and not loaded.profile.leaks


SAMPLERS = {
    "pairs": "([int(4 * c + k) for c in torch.randperm(250)[:8] for k in torch.randperm(4)[:2]] for _ in range(60))",
    "dealt pairs": "(torch.arange(1000).view(500, 2)[at].flatten().tolist() for at in torch.randperm(500).split(8))",
}


@pytest.mark.parametrize("batches", SAMPLERS.values(), ids=SAMPLERS)
def test_a_batch_samplers_batches_stay_whole(load, batches):
    loaded = load(
        f"""
        class Sampler:
            def __iter__(self): return {batches}
            def __len__(self): return 60
        def train_dataloader(): return DataLoader(TensorDataset(X, Y, torch.arange(1000)), batch_sampler=Sampler())
        """
    )
    held, trained = loaded.workload.held_out, loaded.batches(150)
    assert len(held) >= 2 and not set(places(held)) & set(places(trained))
    assert all((batch[2][::2] // 4 == batch[2][1::2] // 4).all() for batch in [*held, *trained])
    assert len(set(places(trained))) > 700


def test_a_model_that_carries_state_is_scored_on_batches_that_follow_each_other(load):
    loaded = load(
        """
        def val_dataloader(): return DataLoader(TensorDataset(X, Y, torch.arange(1000)), 8)
        def compute_loss(model, batch):
            state = model(batch[0]).mean() + getattr(model, "state", 0) / 2
            model.state = state.detach()
            return (state - batch[1].mean()).square()
        """
    )
    loaded.train()
    assert loaded.profile.carries_state
    assert places(held_out_batches(loaded.workload, iter(()), 6)) == list(range(48))


def test_the_batch_size_is_the_loaders_and_not_a_count_of_nodes(load):
    loaded = load(
        """
        def joined(rows): return [torch.cat([row[at].expand(3, -1) for row in rows]) for at in (0, 1)]
        def train_dataloader(): return DataLoader(TensorDataset(X, Y), 16, shuffle=True, collate_fn=joined)
        """
    )
    assert loaded.profile.batch_size == 16
