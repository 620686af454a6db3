"""`optadvisor verify`."""

import shlex
import sys
from typing import Annotated

import typer

from optadvisor.cli.options import Cluster, Json, Option, Run
from optadvisor.errors import AdvisorError, InputError
from optadvisor.events import Event
from optadvisor.files import strict_json


def verify(
    run: Run = None,
    seeds: Annotated[int | None, typer.Option(help="How many fresh seeds. The default is 2.")] = None,
    option: Option = "best",
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Train the advice and the baseline at full length, and update the run's verdict."""
    from optadvisor.cli.result import print_advice
    from optadvisor.progress import progress_bar
    from optadvisor.session.events import Verifying
    from optadvisor.session.runner import Session
    from optadvisor.store.runs import open_run

    stored = open_run(run)
    try:
        with progress_bar() as draw:

            def listen(event: Event) -> None:
                if isinstance(event, Verifying):
                    print(event, "Ctrl-C keeps the runs that have ended.", file=sys.stderr)
                draw(event)

            advice = Session(listen, cluster=cluster).verify(stored, option, seeds)
    except (KeyboardInterrupt, AdvisorError) as error:
        if isinstance(error, InputError):
            raise
        flags = ["--option", option] * (option != "best") + ["--seeds", str(seeds)] * bool(seeds)
        again = shlex.join(["optadvisor", "verify", stored.id, *flags])
        raise AdvisorError(
            f"{str(error) or 'Interrupted.'} What was measured is kept. To go on: {again}"
        ) from None

    if as_json:
        print(strict_json(advice))
    else:
        print_advice(advice)
