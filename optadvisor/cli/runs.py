"""`optadvisor runs`."""

from optadvisor.cli.options import Json
from optadvisor.files import strict_json
from optadvisor.wording import columns


def runs(as_json: Json = False) -> None:
    """List the stored runs, newest first."""
    from optadvisor.store.runs import list_runs

    found = list_runs()
    if as_json:
        print(strict_json(found))
    elif not found:
        print("No runs yet. Try `optadvisor recommend digits`.")
    else:
        table = [["id", "status", "target", "budget", "result"]]
        for run in found:
            result = f"{run.verdict}: {run.optimizer}" if run.verdict else " ".join((run.error or "").split())
            table.append([run.id, run.status, run.target or "", run.budget or "", result])
        print(columns(table))
