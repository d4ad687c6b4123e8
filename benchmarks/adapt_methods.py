"""Other ways to start and fit new rows, each against `adapt`'s own after the same short fit.

Each row changes one thing in a fit of 1,000 Turkish tokens on 8,192 tokens of text. The other
starting points are short versions of those in arXiv:2608.03494, and distillation is after
arXiv:2505.20133. `adapt` uses none of them: the starting points gained nothing, and distillation
gained less than the same time spent on more text.
"""

import copy
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus
from benchmarks.model_scores import PYTHIA, SMOLLM2, bits_per_byte, excerpts
from hf_compress_bpe.adapting.model import fitting
from hf_compress_bpe.adapting.model.plan import Plan
from hf_compress_bpe.adapting.model.reader import Reader, mixed_windows
from hf_compress_bpe.adapting.model.rows import old_pieces
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.loading import load_tokenizer

MODELS = {"smollm2": SMOLLM2, "pythia": PYTHIA}
NEW_TOKENS, FIT_TOKENS, EXCERPTS = 1000, 8192, 10
DISTILLATION_WEIGHT = 3


def starting_from(start, applies_to):
    """`start` takes the old rows of a token's pieces, and their ids."""

    class Moved(fitting.NewRows):
        def __init__(self, matrix, new, pieces, outputs):
            super().__init__(matrix, new, pieces, outputs)
            if matrix.data_ptr() == applies_to.data_ptr():
                old = outputs.lifted(matrix, matrix) if outputs else matrix
                moves = [start(old[ids], ids) - old[ids].mean(0) for ids in pieces]
                self._start = self._start + torch.stack(moves)

    return patch.object(fitting, "NewRows", Moved)


def matched_norm(parts, _):
    return functional.normalize(parts.mean(0), dim=0) * parts.norm(dim=1).mean()


def distilling(pieces: dict[int, list[int]]):
    """Also match the last hidden states that the model has when it reads the old pieces."""

    def loss(model, inputs, targets):
        output = model(input_ids=inputs, output_hidden_states=True, use_cache=False)
        total = functional.cross_entropy(output.logits.mT, targets, reduction="sum")
        for ids, states in zip(inputs.tolist(), output.hidden_states[-1], strict=True):
            spelled = [pieces.get(index, [index]) for index in ids]
            ends = torch.tensor(list(map(len, spelled))).cumsum(0)[1:] - 1
            with torch.no_grad():
                wanted = model.base_model(torch.tensor([sum(spelled, [])]))[0][0, ends]
            error = functional.mse_loss(states[1:], wanted) / wanted.var(0).mean()
            total = total + DISTILLATION_WEIGHT * len(ids) * error
        return total

    return patch.object(fitting, "nats", loss)


def table(corpora: Path, name: str) -> Iterator[list[str]]:
    texts, scored = read_corpus(corpora, "tr", "train"), excerpts(corpora, "tr", EXCERPTS)
    old = Anatomy(load_tokenizer(name).tokenizer)
    new = Anatomy(hcb.extend(name, iter(texts), NEW_TOKENS, show_progress=False).tokenizer)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    yield ["The base", f"{bits_per_byte(model, old.tokenizer, scored):.3f}", ""]
    hcb.resize_embeddings(model, old.tokenizer, new.tokenizer)
    yield ["The mean, not fitted", f"{bits_per_byte(model, new.tokenizer, scored):.3f}", ""]

    pieces = dict(sorted(old_pieces(old, new).items()))
    reader = Reader(new.tokenizer, old.vocab["<|endoftext|>"])
    general = read_corpus(corpora, "web", "train", 300_000)

    def fitted_row(label, method=lambda _: nullcontext(), tokens=FIT_TOKENS):
        batches = mixed_windows(reader, texts, [general], Plan(tokens, None)).split(2)
        fitted, new_rows = copy.deepcopy(model), slice(old.size, new.size)
        started = time.perf_counter()
        with method(fitted):
            fitting.fit_rows(fitted, new_rows, list(pieces.values()), batches, lambda _: None)
        seconds = time.perf_counter() - started
        return [label, f"{bits_per_byte(fitted, new.tokenizer, scored):.3f}", f"{seconds:.0f}"]

    def length_weighted(parts, ids):
        lengths = torch.tensor([float(len(old.tokenizer.id_to_token(index))) for index in ids])
        return lengths @ parts / lengths.sum()

    methods = {
        "Input rows of matched norm": lambda m: starting_from(
            matched_norm, m.get_input_embeddings().weight
        ),
        "Length-weighted output rows": lambda m: starting_from(
            length_weighted, m.get_output_embeddings().weight
        ),
        "With distillation": lambda _: distilling(pieces),
        "No shortened steps": lambda _: patch.object(fitting.Outputs, "shaping", lambda _: None),
        "No shared parts": lambda _: patch.multiple(
            fitting, OFFSET_RATE=0, MAP_RATE=0, BLEND_RATE=0
        ),
    }
    yield fitted_row("`adapt`")
    yield fitted_row("`adapt`, on 1.5 times the text", tokens=FIT_TOKENS * 3 // 2)
    for label, method in methods.items():
        yield fitted_row(label, method)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    for key in arguments.models:
        print_table([key, "Bits per byte", "Seconds"], table(arguments.corpora, MODELS[key]))


if __name__ == "__main__":
    main()
