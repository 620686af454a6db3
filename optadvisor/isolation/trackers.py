"""Keeping a probe out of experiment trackers, whatever server or mode the script names.

The trackers that we know are switched off, so that the script runs on. Any other request that sends something fails.
"""

import os
import re
import sys
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from optadvisor.isolation.patching import Patch, argument
from optadvisor.isolation.refusals import Unsent

# Other programs inherit these, though not the patches.
SETTINGS = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_DISABLE_ANNOUNCEMENT": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# These would have the script join a run or an experiment that exists only on the user's server.
UNSET = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "WANDB_SERVICE")
HUB_CHANGES = (
    *("create_commit", "upload_file", "upload_folder", "upload_large_folder", "preupload_lfs_files"),
    *("delete_file", "delete_files", "delete_folder", "delete_repo", "update_repo_settings"),
    *("create_branch", "delete_branch", "create_tag", "delete_tag", "super_squash_history"),
)
READING_METHODS = ("GET", "HEAD", "OPTIONS")
READS_BY_POST = re.compile(r"/paths-info/|/token$")  # the Hub's listing of files, and signing in to storage


def silence() -> list[Patch]:
    """Change the environment now, and give the patches that do the rest."""
    store = Path.cwd() / ".probe-mlruns"  # inside the layer
    os.environ.update(SETTINGS, MLFLOW_TRACKING_URI=store.as_uri())
    for name in UNSET:
        os.environ.pop(name, None)
    if "wandb" in sys.modules and getattr(sys.modules["wandb"], "run", None):
        _leave_wandb_run(sys.modules["wandb"])
    if mlflow := sys.modules.get("mlflow.tracking.fluent"):
        _leave_mlflow_run(mlflow)
    local = partial(_answer, store.as_uri())
    hub: dict[str, Any] = {"create_repo": _hub_repository, **dict.fromkeys(HUB_CHANGES, _hub_commit)}
    return [
        Patch("wandb", "init", partial(_with, {"mode": "disabled"})),
        Patch("wandb", "login", partial(_answer, True)),
        Patch("mlflow.tracking._tracking_service.utils", "_resolve_tracking_uri", local),
        Patch("mlflow.tracking._tracking_service.utils", "get_tracking_uri", local),
        Patch("mlflow.tracking._model_registry.utils", "_resolve_registry_uri", local),
        Patch("comet_ml", "Experiment.__init__", partial(_with, {"disabled": True})),
        Patch("comet_ml", "login", partial(_answer, None)),
        Patch("neptune", "Run.__init__", partial(_with, {"mode": "debug"})),
        Patch("swanlab", "init", partial(_with, {"mode": "disabled"})),
        *(
            Patch("huggingface_hub.hf_api", owner + name, answer)
            for name, answer in hub.items()
            for owner in ("", "HfApi.")
        ),
        Patch("http.client", "HTTPConnection.putrequest", _by_connection),
        Patch("aiohttp", "ClientSession._request", _by_address),
        *(
            Patch(module, name, _by_request)
            for module in ("httpx", "httpx2")
            for name in ("HTTPTransport.handle_request", "AsyncHTTPTransport.handle_async_request")
        ),
    ]


def _leave_wandb_run(wandb: Any) -> None:
    """A run that was open before the fork would go on reporting, through its parent's connection."""
    old, wandb.run = wandb.run, None
    config = dict(old._config.items())
    disabled = wandb.init(mode="disabled", config=config)
    for name in ("__class__", "__dict__"):  # whoever holds the old run now holds the disabled one
        object.__setattr__(old, name, getattr(disabled, name))


def _leave_mlflow_run(mlflow: Any) -> None:
    """The layer's store knows neither the run nor the experiment that was open before the fork."""
    vars(mlflow)["_active_experiment_id"] = None
    runs = mlflow._active_run_stack
    (runs if isinstance(runs, list) else runs.get()).clear()


def _answer(value: object, /, *_: object, **__: object) -> object:
    return value


def _with(forced: dict[str, object], original: Any, /, *arguments: Any, **options: Any) -> Any:
    return original(*arguments, **options | forced)


def _hub_repository(_: object, /, repo_id: str, **__: object) -> Any:
    hub = sys.modules["huggingface_hub.hf_api"]
    return hub.RepoUrl(f"{hub.constants.ENDPOINT}/{repo_id if '/' in repo_id else f'probe/{repo_id}'}")


def _hub_commit(_: object, /, *__: object, run_as_future: bool = False, **___: object) -> Any:
    address = f"{_hub_repository(None, 'nothing')}/commit/0"
    commit = sys.modules["huggingface_hub.hf_api"].CommitInfo(address, "", "", "0")
    future = Future[Any]()
    future.set_result(commit)
    return future if run_as_future else commit


def _by_connection(original: Any, /, method: str, url: str, *rest: Any, **options: Any) -> Any:
    connection = original.__self__
    host = connection._tunnel_host or connection.host
    _check(method, url if "://" in url.partition("?")[0] else f"//{host}{url}")
    return original(method, url, *rest, **options)


def _by_address(original: Any, /, *arguments: Any, **options: Any) -> Any:
    _check(argument(arguments, options, 0, "method"), str(argument(arguments, options, 1, "str_or_url")))
    return original(*arguments, **options)


def _by_request(original: Any, /, request: Any) -> Any:
    _check(request.method, str(request.url))
    return original(request)


def _check(method: str, url: str) -> None:
    address = urlsplit(url)
    allowed = os.environ.get("OPTADVISOR_ALLOW_HOSTS", "").lower().replace(",", " ").split()
    if method.upper() in READING_METHODS or READS_BY_POST.search(address.path) or address.hostname in allowed:
        return
    raise Unsent.of(  # only the host is named: a webhook's path is its password
        f"send a {method.upper()} request to {address.hostname}",
        f"Turn that off, or set OPTADVISOR_ALLOW_HOSTS={address.hostname} if every probe may send it.",
    )
