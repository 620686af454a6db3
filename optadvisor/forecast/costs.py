"""What a step costs in time and in memory, by a fixed model that no measured time enters."""

import math

from optadvisor.catalog.cards import Card, card
from optadvisor.request import Request
from optadvisor.targets.profile import Profile

# In the floating-point operations of a model's own step. `python -m benchmarks.yardstick.costs` checks them.
LOOP_COST = 12e6  # of a step with nothing in it
CALL_COST = 1e6  # of one call on a list of tensors
PASS_COST = 20  # of one pass over one parameter
PRODUCT_SHARE = 0.55  # bare matrix products run about twice as fast as a model's operations
FLOAT_BYTES = 4


def _costed_as(optimizer: str, profile: Profile) -> Card:
    known = profile.candidate(optimizer)
    return (
        card(profile.current.like)
        if known.is_baseline and profile.current and profile.current.like
        else known
    )


def step_work(optimizer: str, profile: Profile) -> float:
    probe, work = _costed_as(optimizer, profile).probe, profile.work
    if probe.hidden_group:  # it takes the hidden matrices alone, and those of one shape together
        calls = math.sqrt(sum(len(group.names) for group in profile.groups if group.role == "hidden"))
        operations = work.matrices
    else:
        calls = sum(len(group.names) for group in profile.groups if group.role != "vector")
        operations = work.rotations or work.matrices
    passes = probe.passes * (CALL_COST + PASS_COST * profile.parameters)
    return (
        LOOP_COST
        + work.model
        + passes
        + probe.matrix_products * (calls * CALL_COST + operations) * PRODUCT_SHARE
    )


def step_cost(optimizer: str, profile: Profile) -> float:
    """The work in one step with this optimizer, where AdamW's is 1."""
    return step_work(optimizer, profile) / step_work("adamw", profile)


def state_size(optimizer: str, profile: Profile) -> float:
    """In copies of the trainable weights. What a matrix optimizer leaves alone goes to AdamW."""
    known = profile.candidate(optimizer)
    if not known.probe.hidden_group:
        return known.state_size
    hidden = sum(group.size for group in profile.groups if group.role == "hidden") / profile.parameters
    return hidden * known.state_size + (1 - hidden) * card("adamw").state_size


def peak_bytes(optimizer: str, profile: Profile) -> int:
    """The weights, the activations, the gradients and the optimizer's state."""
    trainable = FLOAT_BYTES * profile.parameters
    held = profile.work.weight_bytes or trainable
    return round(held + profile.work.activation_bytes + trainable * (1 + state_size(optimizer, profile)))


def memory_limit(request: Request, profile: Profile) -> float:
    return request.memory or profile.timing.device_bytes or math.inf
