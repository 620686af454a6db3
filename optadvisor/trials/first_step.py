"""A model file's first step, traced, with a message for each way in which a loss can be wrong."""

import time
import warnings
from dataclasses import dataclass

import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.soundness import Opposition, sole_heads
from optadvisor.targets.trace import Trace, graph_from


@dataclass(frozen=True)
class FirstStep:
    trace: Trace
    seconds: float
    heads: tuple[str, ...]
    outside: int  # parameters that the loss has gradients for, but that are not in the model


def first_step(workload: Workload, model: nn.Module) -> FirstStep:
    batch, trace = workload.first_batch(), Trace(model)
    started = time.perf_counter()
    try:
        with warnings.catch_warnings(), blame("compute_loss"), trace:
            warnings.filterwarnings("error", "Using a target size")
            loss = workload.loss(model, batch)
    except InputError as error:
        if isinstance(error.__cause__, UserWarning):
            raise InputError(f"{error} As it is, the model would learn only the mean.") from error
        raise
    if not isinstance(loss, torch.Tensor):
        remedy = (
            "a number has no gradient, so drop `.item()`"
            if isinstance(loss, float)
            else "return the loss alone"
        )
        raise InputError(f"compute_loss must return a scalar tensor, not {type(loss).__name__}: {remedy}.")
    if loss.numel() != 1:
        raise InputError(f"compute_loss must return a scalar, not shape {tuple(loss.shape)}. Take its mean.")
    if not loss.requires_grad:
        raise InputError(
            "The loss from compute_loss has no gradient: it is detached from the model. "
            "Look for `.detach()`, `torch.no_grad()`, `argmax` or a new `torch.tensor(...)`."
        )
    if not loss.isfinite():
        raise InputError(
            f"compute_loss is not finite at the start: it gave {loss.item()} before any training. "
            "Look for missing values in the data, or a log or a division at zero."
        )
    opposition, heads = Opposition(trace, loss), sole_heads(model, trace, loss)
    given = set(map(id, model.parameters()))
    leaves = (getattr(node, "variable", None) for node in graph_from([loss.grad_fn]))
    outside = sum(leaf.numel() for leaf in leaves if isinstance(leaf, nn.Parameter) and id(leaf) not in given)
    with blame("The backward pass of compute_loss"):
        loss.backward()
    if all(parameter.grad is None for parameter in model.parameters()):
        raise InputError(
            "The loss from compute_loss has no gradient for the model that it was given. "
            "Use its `model` argument, not a global model."
        )
    if opposition.is_found and not workload.definition.evaluate:
        raise InputError(
            "This loss does not measure progress: one part of the model is trained against another, as in a GAN, "
            "so a weaker opponent lowers it. Define evaluate(model, batches), with a score of what is generated."
        )
    return FirstStep(trace, time.perf_counter() - started, () if opposition.is_found else heads, outside)
