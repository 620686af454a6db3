"""Against a server on this machine, which notes every request."""

import gzip
import importlib.util
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

by_one_means = pytest.mark.parametrize("machine", ["unguarded"], indirect=True)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            listening.heard.append(f"{self.command} {self.path}")
            body = gzip.compress(b"rows") if self.path == "/zipped" else b"rows"
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
            self.send_header("Content-Type", "application/json" if self.path == "/status" else "text/plain")
            self.send_header("ETag", '"' + "e" * 40 + '"')
            self.send_header("X-Repo-Commit", "c" * 40)
            if self.path == "/zipped":
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

        do_GET = do_HEAD = do_POST = do_PUT = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.heard, listening.url = [], f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        yield listening
        listening.shutdown()


@pytest.mark.parametrize("machine", ["overlay", "mirror"], indirect=True)
def test_a_download_into_the_project_happens_once_and_does_not_appear_there(machine, server):
    script = f"""
    import requests, urllib.request
    assert not os.path.exists("data.bin")
    urllib.request.urlretrieve("{server.url}/data", "data.bin")
    print(open("data.bin").read(), requests.get("{server.url}/zipped").text)
    requests.get("{server.url}/status")
    try:
        urllib.request.urlopen("{server.url}/cut").read()
    except ConnectionError:
        print("cut")
    """
    assert machine.run(script) == machine.run(script) == "rows rows\ncut\n"
    assert server.heard == ["GET /data", "GET /zipped", *["GET /status", "GET /cut"] * 2]


@pytest.mark.parametrize("machine", ["overlay", "mirror"], indirect=True)
def test_the_hub_is_read_once_and_told_nothing(machine, server):
    script = """
    os.environ["HF_HOME"] = "mine"
    from huggingface_hub import HfApi, create_repo, hf_hub_download, upload_file
    print(open(hf_hub_download("a/usual", "w.bin")).read())
    print(open(hf_hub_download("a/own", "w.bin", cache_dir="hub")).read())
    print(open(hf_hub_download("a/local", "w.bin", local_dir="model")).read())
    repository = create_repo("a/model", exist_ok=True).repo_id
    upload_file(path_or_fileobj="log.txt", path_in_repo="log.txt", repo_id=repository)
    HfApi().upload_folder(repo_id=repository, folder_path="out", run_as_future=True).result()
    """
    for _ in range(2):
        assert machine.run(script, HF_ENDPOINT=server.url) == "rows\n" * 3
    assert [line for line in server.heard if not line.startswith("HEAD")] == [
        f"GET /a/{name}/resolve/main/w.bin" for name in ("usual", "own", "local")
    ]


@by_one_means
def test_an_unknown_tracker_is_not_told_unless_its_host_is_allowed(machine, server):
    script = f"""
    import urllib.request
    urllib.request.urlopen("{server.url}/hooks/secret", data=b"loss=1")
    """
    said = machine.run(script, code=1)
    assert "train.py, line 3" in said and "POST request to 127.0.0.1" in said and not server.heard
    machine.run(script, OPTADVISOR_ALLOW_HOSTS="127.0.0.1")
    assert server.heard == ["POST /hooks/secret"]


TRACKERS = {
    "wandb": """
    wandb.login(key="k" * 40, host=URL)
    run = wandb.init(project="p", mode="online", config={"lr": 1}, settings=wandb.Settings(base_url=URL))
    run.log({"loss": 1})
    assert wandb.config.lr == 1
    wandb.finish()
    """,
    "mlflow": """
    mlflow.set_tracking_uri(URL)
    mlflow.set_experiment("e")
    with mlflow.start_run() as run:
        mlflow.log_metric("loss", 1)
        mlflow.log_artifact("log.txt")
    assert mlflow.MlflowClient(URL).get_run(run.info.run_id).data.metrics == {"loss": 1}
    """,
    "comet_ml": """
    os.environ["COMET_URL_OVERRIDE"] = URL
    for experiment in (comet_ml.Experiment(api_key="k", disabled=False), comet_ml.start(api_key="k")):
        experiment.log_metric("loss", 1)
        experiment.end()
    """,
    "neptune": """
    run = neptune.init_run(project="a/b", api_token="k", mode="async")
    run["loss"].append(1)
    run.stop()
    """,
    "clearml": """
    clearml.Task.set_credentials(api_host=URL, web_host=URL, files_host=URL, key="k", secret="s")
    task = clearml.Task.init("p", "t")
    task.get_logger().report_scalar("loss", "train", 1, 0)
    task.close()
    """,
}


@pytest.mark.parametrize("machine", ["overlay", "mirror"], indirect=True)
@pytest.mark.parametrize("tracker", TRACKERS)
def test_a_tracker_whose_server_is_named_in_code_is_told_nothing(machine, server, tracker):
    if not importlib.util.find_spec(tracker):
        pytest.skip(f"{tracker} is not installed")
    machine.run(f"\n    import {tracker}\n    URL = {server.url!r}" + TRACKERS[tracker])
    assert not server.heard


OPEN_RUNS = {
    "wandb": (
        "__builtins__.run = wandb.init(mode='offline', dir=RECORDS, config={'lr': 1})",
        "wandb.config.update({'probed': 1}); wandb.log({'probed': 1}); run.log({'probed': run.config.lr}); "
        "print('probed'); run.finish()",
    ),
    "mlflow": (
        "os.environ['MLFLOW_ALLOW_FILE_STORE'] = 'true'; mlflow.set_tracking_uri(RECORDS); "
        "mlflow.set_experiment('e'); mlflow.start_run()",
        "mlflow.log_param('probed', 'probed')",
    ),
}


@pytest.mark.parametrize("machine", ["overlay"], indirect=True)
@pytest.mark.parametrize("tracker", OPEN_RUNS)
def test_a_run_that_was_open_before_hears_nothing(machine, tracker):
    if not importlib.util.find_spec(tracker):
        pytest.skip(f"{tracker} is not installed")
    (records := machine.root / "records").mkdir()
    opening, logging = OPEN_RUNS[tracker]
    before = f"import {tracker}; RECORDS = {str(records)!r}; {opening}"
    machine.run(
        f"\n    import {tracker}; {logging}",
        before,
        WANDB_ERROR_REPORTING="false",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
    written = [path.read_bytes() for path in records.rglob("*") if path.is_file()]
    assert written and not any(b"probed" in content for content in written)
