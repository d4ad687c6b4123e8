import shutil

import pytest

from tests.release.cases import DATA


@pytest.fixture(autouse=True)
def in_a_copy_of_the_data(tmp_path, monkeypatch):
    """Records, signatures and study keys hold the names of inputs, so those must be relative."""
    monkeypatch.chdir(shutil.copytree(DATA, tmp_path / "data"))
