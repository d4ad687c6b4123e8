"""A trial's model, optimizer and accounting, each against a slow and obvious way."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.encoders import load_encoder
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.sizes import Size
from hf_compress_bpe.trials.text import Stream, Text

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from hf_compress_bpe.trials import fitting, runs  # noqa: E402
from hf_compress_bpe.trials.model import Model  # noqa: E402

CPU = torch.device("cpu")
# More windows than one pass takes, and more tokens than the buffer of logits.
SIZE = Size(width=16, layers=2, context=24, batch=25)
HELD_OUT = ["def größe(日本):\n    return 1\n" * 5, "a <|endoftext|> in the text", "x"]
STORED = Path(__file__).parents[1] / "stored/data/trial-state-1.pt"


@pytest.fixture(scope="module")
def encoders(real_text):
    trained = (hcb.train(real_text[:6], size, show_progress=False) for size in (400, 1200))
    return list(map(load_encoder, trained))


def scrambled_run(encoder, real_text, *, shares):
    """Many weights start at zero, and would hide a mistake."""
    held_out = {"one": [text.encode() for text in HELD_OUT], "short": [b"xy"]}
    text = Text([text.encode() for text in real_text[:3]], held_out, {})
    run = runs.Run(Entrant("a", encoder, text, 1, shares=shares), SIZE, steps=30, seed=0)
    fit = run.start(CPU)
    for parameter in fit.model.parameters():
        torch.nn.init.normal_(parameter, std=0.3, generator=fit.model.random)
    return run, fit


def logits(model, ids):
    return model(model.embedding.weight[ids]) @ model.output.weight.T


@pytest.mark.parametrize("shares", [False, True])
def test_the_gradients_are_those_of_autograd(encoders, real_text, shares):
    run, fit = scrambled_run(encoders[0], real_text, shares=shares)
    windows = torch.from_numpy(run.entrant.training.training_windows(SIZE, 0, 0)).long()
    parameters = list(fit.model.parameters())
    loss = functional.cross_entropy(logits(fit.model, windows[:, :-1]), windows[:, 1:].flatten())
    expected = torch.autograd.grad(loss, parameters)
    assert fit.backward(windows) == pytest.approx(loss.item(), rel=1e-5)
    assert len(parameters) == 4 * SIZE.layers + (4 if shares else 2)
    for parameter, gradient in zip(parameters, expected, strict=True):
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-6, rtol=1e-3)


def test_held_out_bits_equal_predicting_one_token_at_a_time(encoders, real_text):
    run, fit = scrambled_run(encoder := encoders[0], real_text, shares=False)
    run.advance(fit)
    scored = runs._scores(run._replace(steps=1), fit)["bits"]
    for texts, found in zip((HELD_OUT, ["xy"]), scored, strict=True):
        seen, expected = [encoder.vocab_size], []
        for ids in encoder.encode(texts):
            expected.append(0.0)
            for wanted in [*ids, encoder.vocab_size]:
                window = seen[(len(seen) - 1) // SIZE.context * SIZE.context :]
                nats = -logits(fit.model, torch.tensor([window]))[-1].log_softmax(0)[wanted]
                expected[-1] += nats.item() / math.log(2)
                seen.append(wanted)
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_the_blocks_move_as_under_torchs_muon(encoders, real_text):
    run, fit = scrambled_run(encoders[0], real_text, shares=False)
    ours = [fit.model.blocks[0].up, fit.model.blocks[0].down]
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    peer = torch.optim.Muon(theirs, momentum=0.9, weight_decay=0)
    for step in range(3):
        windows = run.entrant.training.training_windows(SIZE, 0, step)
        fit.backward(torch.from_numpy(windows).long())
        for own, twin in zip(ours, theirs, strict=True):
            twin.grad = own.grad
        fit.model.zero_grad()
        peer.param_groups[0]["lr"] = fitting.BLOCK_RATE * fitting.rate_factor(step, run.steps)
        peer.step()
        fit.step(windows)
    for own, twin, before in zip(ours, theirs, start, strict=True):
        assert (own - twin).norm() < 0.06 * (twin - before).norm()  # torch works in 16 bits.


def test_the_sizes_count_the_models_parameters_and_flops():
    size, rows = Size(64, 2, 32, 4), 1000
    model = Model(size, rows, seed=0)
    assert sum(map(torch.numel, model.parameters())) == size.parameters(rows)
    with FlopCounterMode(display=False) as counter:
        logits(model, torch.zeros(size.batch, size.context).long()).sum().backward()
    assert counter.get_total_flops() == pytest.approx(size.step_flops(rows), rel=0.03)


def test_every_tokenizer_reads_the_same_places_in_the_same_order(encoders, real_text):
    blocks = [line.encode() for text in real_text[:20] for line in text.split("\n") if line]

    def read(encoder, seed):
        """The block in which each window starts, and all the places that are read."""
        stream = Stream(encoder, blocks, 1)
        stream.ids = np.arange(len(stream.ids))
        windows = np.vstack([stream.training_windows(SIZE, seed, step) for step in range(20)])
        return np.searchsorted(stream.bounds, windows[:, 0], "right").tolist(), windows.flatten()

    (first, places), (second, _), (other, _) = map(read, [*encoders, encoders[0]], (0, 0, 1))
    assert first == second != other
    assert len(set(places)) == len(places)
    tenths = np.bincount(places * 10 // places.max())[:10]
    assert tenths.max() < 1.3 * tenths.min()


def stored_fitting():
    return fitting.Fitting(Model(size := Size(8, 1, 4, 2), 10, seed=0), size, 6, CPU)


def test_a_stored_run_goes_on_as_if_it_had_not_stopped():
    """The file holds the state after the first three steps."""
    batches, whole, resumed = np.arange(60).reshape(6, 2, 5) % 7, stored_fitting(), stored_fitting()
    resumed.restore(torch.load(STORED, weights_only=True))
    for step, windows in enumerate(batches):
        for each in (whole, resumed) if step >= 3 else (whole,):
            each.step(windows)
    assert resumed.losses == pytest.approx(whole.losses, rel=1e-4)
