"""Sharded weights train as whole ones do, or are refused."""

import copy
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

from optadvisor import optim
from optadvisor.optim.groups import groups_by_name

# Elementwise rules with and without shared numbers, and each kind of state that the others keep.
RULES = ["AdamW", "NAdam", "ScheduleFreeAdamW", "Muon", "SOAP", "Adafactor", "NovoGrad", "Prodigy"]


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5))  # 5 rows make uneven shards


def fit(model, optimizer, seeds):
    for seed in seeds:
        optimizer.zero_grad()
        model(torch.randn(8, 5, generator=torch.Generator().manual_seed(seed))).square().mean().backward()
        optimizer.step()


def one_of_two_processes(rank, meeting):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    distributed.init_process_group("gloo", meeting.as_uri(), timedelta(seconds=60), world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    for rule in (getattr(optim, name) for name in RULES):
        whole, sharded = make_model(), fully_shard(make_model(), mesh=mesh)
        fit(whole, rule(whole.parameters()), range(5))
        fit(sharded, first := rule(sharded.parameters()), range(3))
        resumed = rule(sharded.parameters())
        resumed.load_state_dict(copy.deepcopy(first.state_dict()))
        fit(sharded, resumed, range(3, 5))
        found = [w.full_tensor() for w in sharded.parameters()]
        torch.testing.assert_close(found, list(whole.parameters()), rtol=0, atol=1e-9)
        w = sharded[0].weight
        assert all(x.placements for x in resumed.state[w].values() if getattr(x, "shape", ()) == w.shape)

    sliced = FullyShardedDataParallel(make_model(), device_id=torch.device("cpu"), use_orig_params=True)
    with pytest.raises(ValueError, match="take AdamW"):
        optim.Muon(sliced.parameters())
    optim.AdamW(groups_by_name(sliced, [{"params": [name for name, _ in whole.named_parameters()]}]))
    merged = FullyShardedDataParallel(make_model(), device_id=torch.device("cpu"))
    with pytest.raises(ValueError, match="use_orig_params"):
        groups_by_name(merged, [{"params": ["0.weight"]}])


@pytest.mark.skipif(sys.platform != "linux", reason="It forks, to save an import of torch.")
def test_optimizers_train_and_resume_under_fully_shard(tmp_path):
    subprocess.run([sys.executable, __file__, tmp_path / "meeting"], check=True)


def test_weights_swapped_for_flat_partitions_are_refused():
    """DeepSpeed's ZeRO does that to an optimizer that has been built."""
    optimizer = optim.LAMB(make_model().parameters())
    optimizer.param_groups[0]["params"] = [torch.zeros(30)]
    with pytest.raises(ValueError, match="take AdamW"):
        optimizer.step()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(one_of_two_processes, (Path(sys.argv[1]),), 2, start_method="fork")
