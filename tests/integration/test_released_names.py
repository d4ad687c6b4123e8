"""Every command, flag and keyword of a release is still accepted.

`released_names.json` holds those of 0.1.0, from its `--help` and its signatures. Add to it at a
release. Taking a name out breaks someone's script, and needs a step in the changelog.
"""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

import hf_compress_bpe as hcb
from tests.integration.pages import flags_in

RELEASED = json.loads(Path(__file__).with_name("released_names.json").read_text())


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags(command, cli):
    outcome = cli(*command.split()[1:], "--help")
    assert outcome.code == 0
    assert set(RELEASED["flags"][command].split()) - flags_in(outcome.stdout) == set()


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_a_function_keeps_its_parameters(name):
    """Those before the `*` may come by position, so they keep their order too."""
    if "datatrove" in name:
        pytest.importorskip("datatrove")
    by_position, _, by_keyword = RELEASED["parameters"][name].partition("*")
    signature = inspect.signature(pkgutil.resolve_name(name))
    in_order = by_position.split()
    assert list(signature.bind_partial(*in_order).arguments) == in_order
    assert set(by_keyword.split()) - signature.parameters.keys() == set()


def test_the_package_keeps_its_names():
    assert set(RELEASED["names"].split()) - set(hcb.__all__) == set()
