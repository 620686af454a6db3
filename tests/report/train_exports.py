"""Train and resume with each export in the working folder, where optadvisor cannot be imported."""

import copy
import importlib
import io
import sys
import warnings
from pathlib import Path

import torch

sys.modules["optadvisor"] = None
sys.path.insert(0, ".")
untrained, batches = torch.load("workload.pt", weights_only=False)


def fresh(export):
    model = copy.deepcopy(untrained)
    return model, *export.configure_optimizers(model, len(batches))


def train(model, optimizer, scheduler, batches):
    losses = []
    for inputs, _ in batches:
        optimizer.zero_grad()
        (loss := (model(inputs) - 1).square().mean()).backward()
        with warnings.catch_warnings(action="error"):
            optimizer.step()
            scheduler.step()
        losses.append(loss.item())
    return losses


names = [file.stem for file in Path().glob("export_*.py")]
for export in map(importlib.import_module, names):
    unbroken = train(*fresh(export), batches)
    assert unbroken[-1] < unbroken[0], export
    parts, saved = fresh(export), io.BytesIO()
    before = train(*parts, batches[:8])
    torch.save([part.state_dict() for part in parts], saved)
    for order in (list, reversed):
        parts, states = fresh(export), torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
        for part, state in order(list(zip(parts, states, strict=True))):
            part.load_state_dict(state)
        assert before + train(*parts, batches[8:]) == unbroken, export
print(len(names), "resumed")
