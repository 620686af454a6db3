"""`optadvisor bench`: the survey's experiments."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from optadvisor.cli.guide import print_wrapped
from optadvisor.cli.options import Cluster, Device, Force, Json
from optadvisor.cli.target import file_arguments
from optadvisor.errors import InputError
from optadvisor.files import check_writable, strict_json, write_atomically
from optadvisor.progress import progress_bar
from optadvisor.wording import columns, duration

if TYPE_CHECKING:
    from optadvisor.lab.cifar import Experiment
    from optadvisor.lab.cifar_values import Sizes
    from optadvisor.lab.tables import Summary

bench = typer.Typer(
    help="Rerun the survey's experiments. The same command again goes on where it stopped.",
    no_args_is_help=True,
)

Optimizers = Annotated[
    str, typer.Option(metavar="IDS", help="Such as adam,yogi; or 'survey' for its 23; or 'all'.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Fixes every random choice.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write a report with the figures.")
]


@bench.command()
def rosenbrock(
    protocol: Annotated[
        Literal["text", "published"], typer.Option(help="Follow the survey's text, or its authors' code.")
    ] = "text",
    optimizers: Optimizers = "survey",
    b: Annotated[
        list[str] | None,
        typer.Option("--b", metavar="VALUES", help="The valley's steepness. The default is 1,10,100,1000."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=5_000, help="TPE trials for each optimizer and b.")] = 500,
    starts: Annotated[int, typer.Option(min=1, max=10_000, help="Starting points in each trial.")] = 100,
    final_starts: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="Runs of the tuned settings: 1,000 under text, else 300."),
    ] = None,
    steps: Annotated[int, typer.Option(min=20, max=1_000_000, help="Steps in each run.")] = 1000,
    seed: Seed = 0,
    device: Annotated[
        str | None, typer.Option(help="cpu (the default: a worker on each core), mps, cuda or cuda:0,cuda:1.")
    ] = None,
    cluster: Cluster = None,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Tune optimizers on Rosenbrock's valley: AUC, behaviour and robustness."""
    from optadvisor.lab import protocols, tables
    from optadvisor.lab.rosenbrock import run
    from optadvisor.lab.rosenbrock_values import DIFFICULTIES, Plan

    _check_report(output, force)
    plan = Plan(
        protocol=protocol,
        b=_difficulties(b) if b else DIFFICULTIES,
        trials=trials,
        starts=starts,
        final_starts=final_starts or protocols.protocol(protocol).final_starts,
        steps=steps,
        seed=seed,
    )
    with progress_bar() as listener:
        results, measured = run(plan, _chosen(optimizers), device, cluster, listener)
    if as_json:
        print(strict_json(results))
    else:
        _show(tables.rosenbrock_summary(results))
    if output:
        from optadvisor.lab.reports import rosenbrock_report

        _write_report(output, rosenbrock_report(results, measured))


@bench.command()
def cifar10(
    context: typer.Context,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where CIFAR-10 is. It is downloaded if left out.")
    ] = None,
    optimizers: Optimizers = "survey",
    reduced: Annotated[
        bool | None,
        typer.Option(
            "--reduced/--full",
            help="A few epochs on a subset, or the survey's 100 on all images. A GPU defaults to --full.",
        ),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, max=10_000, help="In place of the protocol's.")] = None,
    train_images: Annotated[int | None, typer.Option(min=4, help="Train on this many images.")] = None,
    test_images: Annotated[int | None, typer.Option(min=1, help="Score on this many images.")] = None,
    seed: Seed = 0,
    device: Device = None,
    cluster: Cluster = None,
    output: Output = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train ResNet-18 with each optimizer: accuracy, AUC, step time and memory."""
    from optadvisor.lab import cifar, tables
    from optadvisor.lab.cifar_values import FULL, REDUCED
    from optadvisor.targets.source import find_source

    _check_report(output, force)
    names, source = _chosen(optimizers), find_source("cifar10", file_arguments(context, None, data))
    asked = {"epochs": epochs, "train_images": train_images, "test_images": test_images}
    given = {name: size for name, size in asked.items() if size is not None}
    with progress_bar() as listener:
        experiment = cifar.Experiment(source, names, seed, device, cluster, listener)
    with closing(experiment):
        if reduced is None:
            reduced = experiment.machine.device == "cpu"
            if reduced and not given:
                _offer_reduced(experiment, FULL, REDUCED, may_ask=not as_json)
        sizes = experiment.within_data((REDUCED if reduced else FULL).model_copy(update=given))
        with progress_bar() as listener:
            results, trainings = experiment.run(sizes, listener)
    if as_json:
        print(strict_json(results))
    else:
        _show(tables.cifar_summary(results))
    if output:
        from optadvisor.lab.reports import cifar_report

        _write_report(output, cifar_report(results, trainings))


def _offer_reduced(experiment: "Experiment", full: "Sizes", reduced: "Sizes", may_ask: bool) -> None:
    full, reduced = experiment.within_data(full), experiment.within_data(reduced)
    costs = (
        f"On this CPU the full protocol would take about {duration(experiment.seconds(full))}. "
        f"A reduced one ({reduced.describe()}) takes about {duration(experiment.seconds(reduced))}."
    )
    if not (may_ask and sys.stdin.isatty()):
        raise InputError(f"{costs} Pass --reduced or --full.")
    typer.confirm(f"{costs}\nRun the reduced one?", default=True, abort=True, err=True)


def _chosen(optimizers: str) -> tuple[str, ...]:
    from optadvisor.lab.provenance import optimizer_sets
    from optadvisor.request import parse_optimizers

    sets, words = optimizer_sets(), optimizers.split(",")
    return parse_optimizers([name for word in words for name in sets.get(word.strip().lower(), [word])])


def _difficulties(values: list[str]) -> tuple[float, ...]:
    words = ",".join(values).split(",")
    try:
        return tuple(sorted({float(word) for word in words}))
    except ValueError:
        raise InputError(f"--b takes numbers such as 1,10,100, not {','.join(words)!r}.") from None


def _check_report(path: Path | None, force: bool) -> None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so {path} must end in .html. For data, use --json.")
    if path:
        check_writable(path, force=force)


def _write_report(path: Path, page: str) -> None:
    write_atomically(path, page)
    print(f"Wrote {path}.", file=sys.stderr)


def _show(summary: "Summary") -> None:
    print_wrapped(summary.title)
    for table in summary.tables:
        print(f"\n{table.title}\n{columns(table.rows)}")
    print()
    for note in summary.notes:
        print_wrapped(note, "- ")
