"""What a step costs, by a fixed model that no measured time enters."""

from optadvisor.targets.profile import Profile

PASS_COST = 12  # of one pass over one parameter, in floating-point operations


def step_work(optimizer: str, profile: Profile) -> float:
    probe = profile.candidate(optimizer).probe
    updating = PASS_COST * probe.passes * profile.parameters + probe.matrix_products * profile.work.matrices
    return profile.work.model + updating


def step_cost(optimizer: str, profile: Profile) -> float:
    """The work in one step with this optimizer, where AdamW's is 1. No measured time enters it."""
    return step_work(optimizer, profile) / step_work("adamw", profile)
