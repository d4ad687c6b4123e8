"""The same call gives the release's tokenizer.json, byte for byte."""

import pytest

from tests.release import cases
from tests.release.compare import changed_compressors, differences

HASHES = cases.expected("hashes")


@pytest.mark.parametrize("name", cases.TOKENIZERS)
def test_hash(name):
    if cases.COMPRESSOR_OF.get(name) in changed_compressors():
        pytest.skip(f"this {cases.COMPRESSOR_OF[name]} compresses unlike the release's")
    cases.TOKENIZERS[name]("out")
    assert cases.tokenizer_hash("out") == HASHES[name]


def test_the_commands_defaults_are_the_functions(cli):
    for name, command in {
        "defaults": f"train {cases.TRAIN} --vocab-size 600",
        "extend": f"extend {cases.BYTE_LEVEL} {cases.OTHER} --new-tokens 120",
        "shrink": f"shrink {cases.BYTE_LEVEL} {cases.HELD_OUT} --vocab-size 340",
    }.items():
        assert cli(*command.split(), "--output", name).code == 0
        assert cases.tokenizer_hash(name) == HASHES[name]


@pytest.mark.parametrize("folder", cases.FOLDERS)
def test_a_new_folder_holds_all_that_the_stored_one_does(folder):
    result = cases.FOLDERS[folder]("out")
    assert cases.tokenizer_hash("out") == cases.tokenizer_hash(folder)
    for stored in (cases.DATA / folder).glob("*.json"):
        assert not list(differences(cases.read_json(stored), cases.read_json(f"out/{stored.name}")))
    record = cases.read_json(f"{folder}/training_record.json")
    del record["format_version"]
    assert not list(differences(record, {key: result.record[key] for key in record}))
