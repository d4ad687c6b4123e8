"""Pointing the real clients, in this process and its children, at the stand-in for the Hub."""

import json
import os
import re
import socket
import subprocess
import sys
import threading

import pytest

from tests.support.fake_hub_server import WRITE_TOKEN, FakeHub


@pytest.fixture(name="hub")
def hub_fixture(monkeypatch, tmp_path):
    """Point this process and its children at a new stand-in, logged in as `me`."""
    # Imported first: the client reads its environment once, and other tests use it afterwards.
    import datasets
    import transformers.utils.hub
    from huggingface_hub import HfFileSystem, constants, file_download, hf_api

    server = FakeHub()
    home = tmp_path / "hf-home"
    for name in [name for name in os.environ if re.match("HF_|HUGGING|.*_PROXY", name.upper())]:
        monkeypatch.delenv(name)
    environment = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(home),
        "HF_TOKEN": WRITE_TOKEN,
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "GRADIO_ANALYTICS_ENABLED": "False",
        "GRADIO_SERVER_NAME": "127.0.0.1",
        # `datasets` asks a subdomain of the endpoint, which a child would look up in the DNS.
        "HTTP_PROXY": server.url,
        "NO_PROXY": "127.0.0.1,localhost",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
        if hasattr(file_download, name):  # huggingface_hub 0.36 keeps copies there.
            monkeypatch.setattr(file_download, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    # transformers 5 keeps one client, with the endpoint of its first use.
    monkeypatch.setattr(transformers.utils.hub, "_hf_api", None, raising=False)
    settings_of_datasets = {
        "HF_ENDPOINT": server.url,
        "HUB_DATASETS_URL": server.url + "/datasets/{repo_id}/resolve/{revision}/{path}",
        "HF_DATASETS_CACHE": home / "datasets",
        "DOWNLOADED_DATASETS_PATH": home / "datasets" / "downloads",
        "EXTRACTED_DATASETS_PATH": home / "datasets" / "extracted",
        "HF_HUB_OFFLINE": False,
        "HF_UPDATE_DOWNLOAD_COUNTS": False,
        "USE_PARQUET_EXPORT": False,
    }
    for name, value in settings_of_datasets.items():
        monkeypatch.setattr(datasets.config, name, value)

    look_up = socket.getaddrinfo

    def look_up_only_the_stand_in(host, port, *arguments, **options):
        if (host, port) != ("127.0.0.1", server.server_port):
            pytest.fail(f"a request for {host}:{port} was about to leave the stand-in")
        return look_up(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_only_the_stand_in)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    HfFileSystem.clear_instance_cache()  # Its listings would outlive the server, whose port recurs.
    server.shutdown()
    server.server_close()


WITHOUT_THE_PACKAGE = """
import sys

def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        raise RuntimeError(f"a request for {arguments[0]} was about to leave this machine")

sys.addaudithook(stay_on_loopback)
sys.modules["hf_compress_bpe"] = None
"""


def run_without_the_package(code, folder):
    """Run `code` in a process that cannot import this package; return the JSON it prints last."""
    assert os.environ["HF_ENDPOINT"].startswith("http://127.0.0.1:")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_PACKAGE + code],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
