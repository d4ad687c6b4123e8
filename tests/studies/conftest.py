import pytest
from matplotlib.figure import Figure

from hf_compress_bpe.studies.result import StudyResult


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(StudyResult, "html", lambda self: "")


@pytest.fixture
def blank_plots(monkeypatch):
    """A page's plots are put together, but not rendered, which is the slow part."""
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **keywords: None)
