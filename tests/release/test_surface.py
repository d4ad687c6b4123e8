"""Names, parameters, flags and JSON keys may only grow."""

import builtins
import json
import subprocess
import sys

import pytest

from tests.fake_hub import hub_fixture  # noqa: F401
from tests.release import cases, surface
from tests.release.compare import broken_calls, flags_in, key_paths, parameters_of

SURFACE = cases.expected("surface")


def check_members(owner, members):
    for name, then in members.items():
        member = getattr(owner, name)
        if "parameters" in then:
            assert not list(broken_calls(then["parameters"], parameters_of(member))), name
        if "base" in then:
            assert issubclass(member, getattr(builtins, then["base"]))


@pytest.mark.parametrize("name", SURFACE["modules"])
def test_module(name):
    module = surface.modules()[name]
    assert set(SURFACE["modules"][name]) <= set(module.__all__)
    check_members(module, SURFACE["modules"][name])


@pytest.mark.parametrize("name", SURFACE["instances"])
def test_attributes_and_methods(name):
    check_members(surface.INSTANCES[name](), SURFACE["instances"][name])


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_flags(command, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # A narrow table would cut long flags short.
    outcome = cli(*command.split(), "--help")
    assert outcome.code == 0
    assert not set(SURFACE["flags"][command]) - flags_in(outcome.stdout)


@pytest.mark.parametrize("name", cases.JSON_COMMANDS)
def test_json_keys(name, cli):
    outcome = cli(*cases.JSON_COMMANDS[name].split(), "--json")
    assert outcome.code == 0, outcome.stderr
    assert not set(SURFACE["json"][name]) - key_paths(json.loads(outcome.stdout))


@pytest.mark.parametrize("command", ["push trained", "push-metric unigram_entropy"])
def test_json_keys_of_pushes(command, cli, hub):
    outcome = cli(*command.split(), "me/pushed", "--json")
    assert outcome.code == 0, outcome.stderr
    assert json.loads(outcome.stdout)["commit_url"].startswith(hub.url)


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "hf_compress_bpe", "--help"]
    # From the repository, so that it is the package under test that runs.
    done = subprocess.run(command, cwd=cases.DATA.parents[2], capture_output=True, check=True)
    assert b"--version" in done.stdout
