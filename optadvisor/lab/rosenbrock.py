"""The survey's sections 4.2 to 4.6: tune each optimizer on Rosenbrock's valley, and judge the final runs."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from optadvisor.catalog.cards import card
from optadvisor.errors import InputError
from optadvisor.events import Listener
from optadvisor.execution.devices import open_executor, parse_devices
from optadvisor.execution.interface import Executor, Job
from optadvisor.lab.checkpoints import checkpoint, run_or_resume
from optadvisor.lab.protocols import Protocol, protocol
from optadvisor.lab.provenance import command, versions
from optadvisor.lab.rosenbrock_values import Measured, Plan, Results, Robustness, Row

JOBS = "optadvisor.lab.rosenbrock_job"
MOST_DIFFICULTIES, LARGEST_B = 8, 1e9
MOST_FINAL_LOSSES = 20_000_000  # a worker holds them all at once


def run(
    plan: Plan, optimizers: Sequence[str], device: str | None, cluster: str | None, listener: Listener
) -> tuple[Results, dict[str, Measured]]:
    _check(plan)
    # Each operation is too small to gain from a GPU, and a CPU runs an optimizer on every core.
    device = "cpu" if parse_devices(device) == ["auto"] else device
    rules, kind = protocol(plan.protocol), parse_devices(device)[0].partition(":")[0]
    work = {
        name: (Job(f"{JOBS}:measure", (plan, name)), checkpoint(name, plan, rules, rules.space(name), kind))
        for name in optimizers
    }
    with ExitStack() as stack:

        def executor_for(jobs: int) -> Executor:
            return stack.enter_context(
                closing(open_executor(device, cluster, preload=[JOBS], most_workers=jobs))
            )

        measured = run_or_resume(Measured, work, executor_for, "Tuning on Rosenbrock's valley", listener)
    results = Results(
        **dict(plan),
        command=command("rosenbrock", optimizers, **dict(plan)),
        versions=versions(),
        fallbacks=tuple(name for name in optimizers if _is_fallback(name, rules)),
        results=tuple(row for found in measured.values() for row in found.rows),
        robustness=tuple(_robustness(found.rows) for found in measured.values() if len(plan.b) > 1),
    )
    return results, measured


def _check(plan: Plan) -> None:
    for b in plan.b:
        if not 0 < b <= LARGEST_B:
            raise InputError(f"--b must be a number above 0 and at most {LARGEST_B:g}, not {b}.")
    if len(plan.b) > MOST_DIFFICULTIES:
        raise InputError(f"Give at most {MOST_DIFFICULTIES} values of b, not {len(plan.b)}.")
    if (losses := len(plan.b) * plan.final_starts * plan.steps) > MOST_FINAL_LOSSES:
        raise InputError(
            f"The final runs would hold {losses:,} losses at once, and the limit is {MOST_FINAL_LOSSES:,}. "
            "Lower --final-starts or --steps, or give fewer values of b."
        )


def _is_fallback(optimizer: str, rules: Protocol) -> bool:
    return card(optimizer).capabilities.needs_matrices and len(rules.space(optimizer).shape) < 2


def _robustness(rows: Sequence[Row]) -> Robustness:
    rates = [row.hyperparameters["lr"] for row in rows]
    ratios = [row.transfer_ratio for row in rows[:-1] if row.transfer_ratio is not None]
    return Robustness(
        optimizer=rows[0].optimizer,
        transfer_ratio=max(ratios) if len(ratios) == len(rows) - 1 else None,
        lr_spread=max(rates) / min(rates),
    )
