"""General text that a model writes itself, for when the user gives none."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import GenerationConfig, LogitsProcessorList

from hf_compress_bpe.adapting.model.reader import Reader
from hf_compress_bpe.progress import Advance
from hf_compress_bpe.tokenizer.encoders import ids_of

TEXTS_PER_BATCH = 48
_QUESTION = "\0question\0"


def self_written(
    model: Any, reader: Reader, chat_opening: str | None, count: int, length: int, advance: Advance
) -> list[str]:
    """Each text goes on from a random token. In a chat model, every other one asks and answers."""
    texts = []
    # Plain sampling that goes on past the end token, whatever the model's own settings.
    plain = copy.copy(model)
    plain.generation_config = GenerationConfig(do_sample=True, top_k=0, use_cache=True)
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(0)
        for prompts in _prompts(reader, chat_opening, count, length):
            ids = plain.generate(
                input_ids=prompts.to(model.device),
                attention_mask=torch.ones_like(prompts, device=model.device),
                max_new_tokens=length - prompts.shape[1],
                logits_processor=LogitsProcessorList([_require_numbers]),
            )
            texts += reader.tokenizer.decode_batch(ids[:, 1:].tolist(), skip_special_tokens=False)
            advance(len(ids))
    return texts


def _require_numbers(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    if not scores.amax(-1).isfinite().all():
        raise FloatingPointError
    return scores


def chat_opening(tokenizer: Any) -> str | None:
    """What the template of a transformers tokenizer writes before the user's first words."""
    with suppress(TemplateError, TypeError, ValueError):  # No template, or one for other messages.
        chat = [{"role": "user", "content": _QUESTION}]
        rendered = tokenizer.apply_chat_template(chat, tokenize=False)
        opening, question, _ = rendered.partition(_QUESTION)
        return opening if question else None
    return None


def _prompts(
    reader: Reader, chat_opening: str | None, count: int, length: int
) -> Iterator[torch.Tensor]:
    chat = next(ids_of(reader.tokenizer, [chat_opening or ""]))
    chat = chat if chat[:1] == [reader.start] else [reader.start, *chat]
    chats = count // 2 if chat_opening and len(chat) <= length // 2 else 0
    firsts = torch.randint(reader.tokenizer.get_vocab_size(), (count - chats, 1))
    yield from torch.cat([torch.full_like(firsts, reader.start), firsts], 1).split(TEXTS_PER_BATCH)
    if chats:
        yield from torch.tensor([chat] * chats).split(TEXTS_PER_BATCH)
