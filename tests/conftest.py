import os
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail any test that skips.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        judge_skip(report, item.config, marked=bool(item.get_closest_marker("torch")))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.path.is_file():
        # A module that skips while it is imported has no marks to ask for.
        marked = b"pytestmark = pytest.mark.torch" in collector.path.read_bytes()
        judge_skip(report, collector.config, marked=marked)
    return report


def judge_skip(report, config, *, marked):
    """CI installs torch only for `-m torch`, so a test that lacks the mark would never run."""
    reason = report.longrepr[-1]
    if "torch" in reason and not marked:
        report.outcome, report.longrepr = "failed", f"{reason}\nMark it with pytest.mark.torch."
    elif config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"{reason}\n--no-skips forbids that."


@pytest.fixture(scope="session")
def real_text():
    """About 600 KB of Python source from the standard library, one document a file."""
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted([*library.glob("email/*.py"), *library.glob("logging/*.py")])
    return [file.read_text(encoding="utf-8") for file in files]


@pytest.fixture(scope="session")
def download():
    """Fetch files of a Hub model and return their folder, or skip the test when offline."""
    from huggingface_hub import hf_hub_download

    def fetch(repo, *files):
        try:
            paths = [hf_hub_download(repo, file) for file in files]
        except Exception as error:
            pytest.skip(f"offline: cannot download {repo} ({type(error).__name__})")
        return Path(paths[0]).parent

    return fetch


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process."""
    from hf_compress_bpe.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hf-compress-bpe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main.run()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    return run
