"""The parts of `adapt`'s fitting, against plain autograd and plain arithmetic."""

from contextlib import nullcontext

import pytest

import hf_compress_bpe as hcb

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

# ruff: noqa: E402
from hf_compress_bpe.adapting.model import fitting
from hf_compress_bpe.adapting.model.fitting import NewRows, Outputs, row_gradients
from hf_compress_bpe.adapting.model.reader import Reader
from hf_compress_bpe.adapting.model.self_written import chat_opening, self_written
from tests.support import bases, tiny_models

ROWS = slice(20, 28)


def random_ids(*shape):
    return torch.randint(30, shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("kind", list(tiny_models.KINDS)[:5])
def test_the_rows_gradients_are_autograds(kind):
    model, ids = tiny_models.build(kind, 30), random_ids(3, 12)
    (model(ids, labels=ids).loss * ids[:, 1:].numel()).backward()
    reading, writing = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    expected = reading.grad[ROWS].clone(), writing.grad[ROWS].clone()
    model.requires_grad_(False).zero_grad()
    read, written = row_gradients(model, ROWS, ids[:, :-1], ids[:, 1:])
    found = [read + written] * 2 if reading is writing else [read, written]
    torch.testing.assert_close(found, list(expected), atol=1e-4, rtol=1e-4)
    assert reading.grad is None


@pytest.mark.parametrize("overflows", [1, 3])
def test_a_step_that_overflows_is_skipped_unless_many_do(overflows, monkeypatch):
    model, pieces = tiny_models.build("untied", 30).requires_grad_(False), [[3, 4]] * 8
    gradients = iter([torch.full((8, 16), torch.inf)] * overflows + [torch.zeros(8, 16)] * 10)
    monkeypatch.setattr(fitting, "row_gradients", lambda *_: (next(gradients),) * 2)
    with pytest.raises(hcb.UsageError, match="float16") if overflows > 1 else nullcontext():
        fitting.fit_rows(model, ROWS, pieces, random_ids(20, 9).split(2), lambda _: None)
    weight = model.get_input_embeddings().weight
    torch.testing.assert_close(weight[ROWS], weight[[3, 4]].mean(0).expand(8, -1))


def test_a_piece_that_is_never_predicted_does_not_drag_its_token_down():
    torch.manual_seed(0)
    states, matrix = 10 + torch.randn(200, 16), 0.1 * torch.randn(30, 16)
    matrix[0] -= 5
    start = NewRows(matrix, slice(20, 22), [[0, 1], [2, 3]], Outputs(states, torch.arange(1, 20)))()
    logits = (states @ matrix.T).mean(0)
    assert logits[[0, 1]].mean() < -300
    assert (states @ start[0]).mean() >= logits[1:20].min()
    torch.testing.assert_close(start[1], matrix[[2, 3]].mean(0), atol=0.01, rtol=0)


@pytest.mark.parametrize("count", [5, 500])
def test_shaping_levels_large_directions_and_leaves_small_ones(count):
    torch.manual_seed(0)
    states = torch.randn(count, 16) * torch.tensor([1000.0, *[1.0] * 15])
    shaping = Outputs(states, torch.arange(3)).shaping()
    assert (states @ shaping).square().mean(0).max() < 10
    assert shaping.diagonal()[1:].min() > 0.5


def test_a_chat_model_writes_half_of_its_texts_in_its_format(real_text):
    tokenizer = bases.with_template(bases.byte_level(real_text[:1], 300))
    model = tiny_models.build("tied", len(tokenizer))
    model.generation_config.update(do_sample=True, top_k=1, eos_token_id=list(range(200)))
    reader = Reader(tokenizer.backend_tokenizer, tokenizer.bos_token_id)
    texts = self_written(model, reader, chat_opening(tokenizer), 8, 40, lambda _: None)
    assert [text.startswith("user: ") for text in texts] == [False] * 4 + [True] * 4
    assert len(set(texts)) == 8
    assert min(map(len, texts)) > 25
    tokenizer.chat_template = None
    assert chat_opening(tokenizer) is None
