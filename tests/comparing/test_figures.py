"""`measure --plots`, and the pieces on its page."""

import re
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe.report.page import Section, Segmentation, render_page
from hf_compress_bpe.tokenizer.encoders import load_encoder
from tests.support.reference_metrics import trained_tokenizer

TEXTS = ["The river and the Stone. " * 9]


def labels_in(path):
    return {each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_each_figure_is_written_in_both_formats(tmp_path):
    plain, uncased = trained_tokenizer(TEXTS, 270), trained_tokenizer(TEXTS, 270)
    uncased.normalizer = normalizers.Lowercase()
    tokenizers, options = {"a $b$ <c>": plain, "uncased": uncased}, {"show_progress": False}
    hcb.measure(tokenizers, {"../up": iter(TEXTS)}, plots=tmp_path, orders=[2, 3], **options)
    names = ["bytes-per-token", "capacity-utilization", "context-1-up", "work-per-byte"]
    found = sorted(path.name for path in tmp_path.iterdir())
    assert found == [f"{name}.{suffix}" for name in names for suffix in ("png", "svg")]
    for name in names:
        assert {"a $b$ <c>", "uncased†", "† changes the text"} <= labels_in(
            tmp_path / f"{name}.svg"
        )
        assert imread(tmp_path / f"{name}.png").shape[1] > 1500
    assert {"counted", "counted, shuffled", "held out"} <= labels_in(tmp_path / "context-1-up.svg")


def test_only_our_own_figures_are_replaced(tmp_path):
    def measure(name="a", **options):
        options |= {"plots": tmp_path, "metrics": "basic", "show_progress": False}
        hcb.measure({name: trained_tokenizer(TEXTS, 270)}, iter(TEXTS), **options)

    (mine := tmp_path / "work-per-byte.png").write_bytes(b"mine")
    with pytest.raises(hcb.UsageError, match="not an earlier report"):
        measure()
    assert list(tmp_path.iterdir()) == [mine] and mine.read_bytes() == b"mine"
    measure(overwrite=True)
    with pytest.warns(hcb.TokenizerWarning, match="a PNG has boxes"):
        measure("日本")
    assert "日本" in labels_in(tmp_path / "work-per-byte.svg")


def test_words_stand_apart_where_the_tokens_have_no_spaces():
    vocab = {token: at for at, token in enumerate(["?", "from", "panda", "##s", "import"])}
    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pieces = Segmentation.of("bert", load_encoder(tokenizer), "from pandas  import")
    page = render_page("", [Section("", [pieces])])
    assert "from panda##s  import" in re.sub("<[^>]*>", "", page)
    assert page.count("<span") == 4 and "bert: 4 tokens" in page
