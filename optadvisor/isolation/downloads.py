"""Downloading once what a script would fetch into a folder that each probe sees afresh.

The response is kept, not the files made from it: so the script still starts from the user's folder as it is.
"""

import hashlib
import http.client
import shutil
import sys
import time
import urllib.response
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from optadvisor.isolation.patching import Patch
from optadvisor.isolation.places import Places, downloads_folder, is_within

KEPT_SECONDS = 24 * 3600
NOT_KEPT = ("connection", "keep-alive", "transfer-encoding")


def patches(places: Places) -> list[Patch]:
    for path in downloads_folder().glob("*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
    return [
        Patch("urllib.request", "AbstractHTTPHandler.do_open", _by_urllib),
        Patch("requests.adapters", "HTTPAdapter.send", _by_requests),
        Patch("huggingface_hub.file_download", "hf_hub_download", partial(_by_hub, places)),
        Patch("huggingface_hub._snapshot_download", "snapshot_download", partial(_by_hub, places)),
    ]


def _by_urllib(original: Any, /, connection: Any, request: Any, **options: Any) -> Any:
    def fetch() -> tuple[Any, Any]:
        response = original(connection, request, **options)
        return response, response

    def replay(headers: http.client.HTTPMessage, body: BinaryIO) -> Any:
        response: Any = urllib.response.addinfourl(body, headers, request.full_url, 200)
        length = headers.get("content-length")
        response.msg = response.reason = "OK"
        response.length = length and int(length)
        response.getheader, response.getheaders = headers.get, headers.items
        return response

    return _once(request.get_method(), request.full_url, dict(request.header_items()), fetch, replay)


def _by_requests(original: Any, /, request: Any, *rest: Any, **options: Any) -> Any:
    def fetch() -> tuple[Any, Any]:
        response = original(request, *rest, **options)
        return response, response.raw

    def replay(headers: http.client.HTTPMessage, body: BinaryIO) -> Any:
        raw = sys.modules["urllib3"].HTTPResponse(
            body, headers.items(), 200, reason="OK", preload_content=False, decode_content=False
        )
        return original.__self__.build_response(request, raw)

    return _once(request.method, request.url, request.headers, fetch, replay)


def _once(
    method: str,
    url: str,
    headers: Mapping[str, str],
    fetch: Callable[[], tuple[Any, Any]],
    replay: Callable[[http.client.HTTPMessage, BinaryIO], Any],
) -> Any:
    asked = {name.lower(): value for name, value in headers.items()}
    if method != "GET" or "range" in asked:
        return fetch()[0]
    identity = (url, asked.get("authorization"), asked.get("accept-encoding"))
    path = downloads_folder() / hashlib.sha256(repr(identity).encode()).hexdigest()
    with FileLock(path.with_suffix(".lock")):  # workers start together
        if not path.exists():
            response, stream = fetch()
            if not _is_a_file(stream):
                return response
            with stream:
                _keep(stream, path)
    body = path.open("rb")
    return replay(http.client.parse_headers(body), body)


def _is_a_file(stream: Any) -> bool:
    """As against a service's answer, which may be another next time, or a stream with no end."""
    headers = stream.headers
    is_answer = "json" in headers.get("content-type", "") and "last-modified" not in headers
    has_an_end = any(name in headers for name in ("content-length", "last-modified", "etag"))
    may_be_kept = "no-store" not in headers.get("cache-control", "") and "set-cookie" not in headers
    return stream.status == 200 and has_an_end and may_be_kept and not is_answer


def _keep(stream: Any, path: Path) -> None:
    draft = path.with_suffix(".part")
    lines = [f"{name}: {value}\r\n" for name, value in stream.headers.items() if name.lower() not in NOT_KEPT]
    with draft.open("wb") as file:
        start = file.write("".join([*lines, "\r\n"]).encode("latin-1"))
        shutil.copyfileobj(stream, file, 2**20)
        size = file.tell() - start
    if size != int(stream.headers.get("content-length", size)):
        raise ConnectionError(f"A download ended after {size} of {stream.headers['content-length']} bytes.")
    draft.replace(path)


def _by_hub(places: Places, original: Any, /, repo_id: str, *rest: Any, **options: Any) -> Any:
    """Fill a `cache_dir` or a `local_dir` of the script's own from the usual cache."""
    hub = sys.modules["huggingface_hub.file_download"]
    name = hub.repo_folder_name(repo_id=repo_id, repo_type=options.get("repo_type") or "model")
    if local := options.get("local_dir"):
        wanted = rest[0] if rest else options.get("filename")
        if wanted and not Path(local, options.get("subfolder") or "", wanted).exists():
            options["cache_dir"] = places.hub
            original(repo_id, *rest, **options | {"local_dir": None})  # from where the library copies it
    else:
        own = options.get("cache_dir") or hub.constants.HF_HUB_CACHE  # which the script may have set
        repository, usual = Path(own).expanduser() / name, places.hub / name
        if not is_within(repository.resolve(), (*places.caches, places.hub)) and not repository.exists():
            with suppress(OSError):  # Windows may allow no link
                usual.mkdir(parents=True, exist_ok=True)
                repository.parent.mkdir(parents=True, exist_ok=True)
                repository.symlink_to(usual)
    return original(repo_id, *rest, **options)
