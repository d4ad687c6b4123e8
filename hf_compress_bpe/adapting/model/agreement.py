"""How far a smaller vocabulary moves a model's outputs, on text that it was not chosen for."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers.models.auto import modeling_auto

from hf_compress_bpe.adapting.base import Base
from hf_compress_bpe.adapting.model.devices import working_on
from hf_compress_bpe.adapting.model.plan import context_of
from hf_compress_bpe.adapting.model.probing import outputs_of, sharing_weights
from hf_compress_bpe.adapting.model.reader import Reader, bits_per_byte
from hf_compress_bpe.adapting.model.resizing import Resizing
from hf_compress_bpe.adapting.model.texts import passages
from hf_compress_bpe.progress import progress
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.folder import MODULES_FILE
from hf_compress_bpe.training.record import Agreement, size_of

# About two sentences. The longer a text, the likelier it is to hold a token that is gone.
PASSAGE_BYTES = 300
_COMPARED_BYTES = 1_000_000
# Passages times parameters: a larger model reads fewer, so that none takes much over a minute.
_WORK, _FEWEST, _MOST = 10**10, 8, 300
# Up to here a model is run in 32 bits, which is many times faster and takes twice the memory.
_WIDENED_PARAMETERS = 10**9
_AUTO_CLASSES = {
    "SEQUENCE_CLASSIFICATION": "AutoModelForSequenceClassification",
    "TOKEN_CLASSIFICATION": "AutoModelForTokenClassification",
    "QUESTION_ANSWERING": "AutoModelForQuestionAnswering",
    "SEQ_TO_SEQ_CAUSAL_LM": "AutoModelForSeq2SeqLM",
    "SPEECH_SEQ_2_SEQ": "AutoModelForSpeechSeq2Seq",
    "MASKED_LM": "AutoModelForMaskedLM",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "IMAGE_TEXT_TO_TEXT": "AutoModelForImageTextToText",
}


def kind_of(model: Any, companions: Mapping[str, bytes]) -> dict[str, Any]:
    has_modules = MODULES_FILE in companions
    generates = model.can_generate() and not has_modules
    return {"auto_class": _auto_class(model), "has_modules": has_modules, "generates": generates}


def _auto_class(model: Any) -> str:
    for kind, auto in _AUTO_CLASSES.items():
        if (
            type(model).__name__
            in getattr(modeling_auto, f"MODEL_FOR_{kind}_MAPPING_NAMES").values()
        ):
            return auto
    return "AutoModel"


@torch.inference_mode(False)
def agreement(
    model: Any, base: Base, tokenizer: Tokenizer, texts: Sequence[str], show_progress: bool
) -> Agreement:
    """Between `model`, which is not changed, and a copy that is resized for `tokenizer`."""
    old, texts = base.anatomy.tokenizer, passages(texts, _COMPARED_BYTES, PASSAGE_BYTES)
    rows = [[row.ids for row in each.encode_batch_fast(texts)] for each in (old, tokenizer)]
    resizing = Resizing(model, base.anatomy, Anatomy(tokenizer))
    renumbered = [list(map(resizing.map.new_ids.get, ids)) for ids in rows[0]]
    tables = {id(t): t.numel() for n, t in model.named_parameters() if n in resizing.tables}
    count = min(max(_WORK // (model.num_parameters() - sum(tables.values())), _FEWEST), _MOST)
    scored = texts[:count]
    figures = Agreement(
        passages=len(texts),
        bytes=size_of(texts),
        same_tokens=sum(map(list.__eq__, renumbered, rows[1])) / len(texts),
        tokens_before=sum(map(len, rows[0])),
        tokens_after=sum(map(len, rows[1])),
        scored_passages=len(scored),
    )
    is_small = model.num_parameters() <= _WIDENED_PARAMETERS
    with (
        working_on(model, model.device, base.resources.threads) if is_small else nullcontext(),
        progress("Comparing", 2 * size_of(scored), "B", show=show_progress) as advance,
    ):
        resizing.apply(trimmed := sharing_weights(model))
        models, longest = (sharing_weights(model), trimmed), context_of(model.config)
        if _auto_class(model) == "AutoModelForCausalLM":
            before, after = (
                bits_per_byte(each, Reader.of(reads, base.config), scored, longest or 512, advance)
                for each, reads in zip(models, (old, tokenizer), strict=True)
            )
            return figures | {"bits_per_byte_before": before, "bits_per_byte_after": after}
        cosines, labels = [], []
        for text, *pair in zip(scored, *rows, strict=False):
            (a, first), (b, second) = map(_read, models, (_cut(ids, longest) for ids in pair))
            cosines.append(torch.cosine_similarity(a.double(), b.double(), 0).item())
            labels += [] if first is None else [first == second]
            advance(2 * len(text.encode()))
    figures |= {"mean_cosine": sum(cosines) / len(cosines), "least_cosine": min(cosines)}
    return figures | ({"same_label": sum(labels) / len(labels)} if labels else {})


def _cut(ids: list[int], longest: int | None) -> list[int]:
    """With the token that ends it. RoBERTa's kind has two positions that it cannot use."""
    return ids if not longest or len(ids) <= longest - 2 else [*ids[: longest - 3], ids[-1]]


@torch.no_grad()
def _read(model: Any, ids: list[int]) -> tuple[torch.Tensor, int | None]:
    """The mean of a text's last hidden states, and a classifier's label for it."""
    label = None
    if _auto_class(model) == "AutoModelForSequenceClassification" and model.config.num_labels > 1:
        label = int(outputs_of(model, ids)["logits"].argmax())
    if getattr(model.config, "is_encoder_decoder", False) and model.main_input_name == "input_ids":
        states = model.get_encoder()(input_ids=torch.tensor([ids]))[0]
    else:
        states = next(iter(outputs_of(model.base_model, ids).values()))
    return states.flatten(0, -2).float().mean(0), label
