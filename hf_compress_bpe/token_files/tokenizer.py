"""A tokenizer as `encode` uses it: what frames a document, and text that stays text."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from hf_compress_bpe.arrays import bounds_of
from hf_compress_bpe.encoding.encoder import compiled_encoder
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.token_files.options import EncodeOptions
from hf_compress_bpe.tokenizer.encoders import (
    Encoded,
    Encoder,
    FastEncoder,
    SlowEncoder,
    load_encoder,
    tokens_around,
)
from hf_compress_bpe.tokenizer.folder import token_in_role
from hf_compress_bpe.tokenizer.loading import LoadedTokenizer, load_with_config
from hf_compress_bpe.tokenizer.special_tokens import END_TOKEN, TURN_END
from hf_compress_bpe.tokenizer.trained_pipeline import through_own_class, warn_if_changed

# A chat model names one of these as its end token, but was pretrained with one of the others.
_TURN_ENDS = (
    TURN_END,
    "<|eot_id|>",
    "<|eot|>",
    "<|end|>",
    "<|return|>",
    "<end_of_turn>",
    "<turn|>",
)
_TEXT_ENDS = (END_TOKEN, "<|end_of_text|>", "<eos>", "</s>", "<｜end▁of▁sentence｜>")


class Prepared(NamedTuple):
    encoder: Encoder
    # What AutoTokenizer loads it by, as far as that is known.
    name: str
    sha256: str
    # The ids before and after each document.
    start: list[int]
    end: list[int]
    # Those of the added tokens and of the ones above.
    spellings: dict[int, str]

    @property
    def end_spellings(self) -> list[str]:
        """The special tokens that a corpus is likeliest to mean as tokens."""
        ends = {*map(self.spellings.get, self.end), *_TURN_ENDS, END_TOKEN}
        return [token for token in self.spellings.values() if token in ends]

    def framed(
        self, encoded: Encoded, firsts: np.ndarray, lasts: np.ndarray, dtype: Any
    ) -> Encoded:
        """Start and end the sections that start or end a document, unless their text does so."""
        start, end, bounds = self.start, self.end, bounds_of(encoded.lengths)
        if len(encoded.ids):
            head, tail = (encoded.ids.take(at, mode="clip") for at in (bounds[:-1], bounds[1:] - 1))
            is_empty = encoded.lengths == 0
            firsts = firsts & (is_empty | ~np.isin(head, start[:1]))
            lasts = lasts & (is_empty | ~np.isin(tail, end[-1:]))
        lengths = encoded.lengths + len(start) * firsts + len(end) * lasts
        bounds = bounds_of(lengths)
        ids, is_text = np.empty(bounds[-1], dtype), np.ones(bounds[-1], np.bool_)
        for places, tokens in ((bounds[:-1][firsts], start), (bounds[1:][lasts] - len(end), end)):
            at = places[:, None] + np.arange(len(tokens))
            ids[at], is_text[at] = tokens, False
        ids[is_text] = encoded.ids
        return Encoded(ids, lengths)


def prepared(options: EncodeOptions) -> Prepared:
    loaded, config = load_with_config(options.tokenizer)
    if loaded:
        encoder: Encoder = FastEncoder(loaded.tokenizer, loaded.name, loaded.origin)
    elif isinstance(encoder := load_encoder(options.tokenizer), FastEncoder):
        raise UsageError("This tokenizer cannot be saved. Replace its custom Python parts.")
    if loaded and config and (auto := through_own_class(loaded)) is not None:
        warn_if_changed(auto, loaded)
    start, end = tokens_around(loaded.tokenizer) if loaded else ([], [])
    spellings = {
        at: loaded.tokenizer.id_to_token(at)
        if loaded
        else (encoder.token_bytes(at) or b"").decode()
        for at in sorted({*encoder.added_ids, *start, *end})
    }
    ids = {token: at for at, token in spellings.items()}
    if options.bos_token is not None:
        start = _named(options.bos_token, "bos_token", ids)
    if options.eos_token is not None:
        end = _named(options.eos_token, "eos_token", ids)
    elif not end:
        end = [ids[_end_of_text(encoder.name, config, ids)]]
    if start == end:
        start = []  # One document's end is then the next one's start.
    name = loaded.home[0] if loaded and loaded.home else encoder.name
    fingerprint = _sha256(encoder, loaded)
    encoder = _reading(encoder, loaded, specials=options.parse_special)
    encoder = compiled_encoder(encoder, show_progress=options.show_progress, busy=1)
    return Prepared(encoder, name, fingerprint, start, end, spellings)


def _named(token: str, keyword: str, ids: Mapping[str, int]) -> list[int]:
    if token and token not in ids:
        known = f"it has {', '.join(list(ids)[:8])}" if ids else "it has none"
        raise UsageError(f"{option(keyword, token)} is none of its special tokens; {known}.")
    return [ids[token]] if token else []


def _end_of_text(name: str, config: Mapping[str, Any], ids: Mapping[str, int]) -> str:
    named = [token_in_role(config, role) for role in ("eos", "sep")]
    for token in (*named, *_TEXT_ENDS):
        if token and token in ids and token not in _TURN_ENDS:
            return token
    raise UsageError(
        f"Cannot tell which token of {name} ends a document. Name it with {option('eos_token')}, "
        "or give '' there for none."
    )


def _sha256(encoder: Encoder, loaded: LoadedTokenizer | None) -> str:
    """That of tokenizer.json, or of the tokens where there can be no such file."""
    if loaded and loaded.file:
        content = loaded.file.read_bytes()
    elif loaded:
        content = loaded.tokenizer.to_str(pretty=True).encode()
    else:
        content = repr(list(map(encoder.token_bytes, range(encoder.vocab_size)))).encode()
    return hashlib.sha256(content).hexdigest()


def _reading(encoder: Encoder, loaded: LoadedTokenizer | None, *, specials: bool) -> Encoder:
    if isinstance(encoder, SlowEncoder):
        encoder.splits_specials = not specials
        return encoder
    if loaded is None:  # tiktoken, which is asked only for plain text
        if specials:
            raise UsageError(f"{option('parse_special', True)} needs a tokenizer.json.")
        return encoder
    document = json.loads(loaded.tokenizer.to_str())
    document["model"].pop("dropout", None)
    if not specials:
        _rename_specials(document)
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.encode_special_tokens = not specials
    return FastEncoder(tokenizer, encoder.name, encoder.origin)


def _rename_specials(document: dict[str, Any]) -> None:
    """Give them spellings that no text holds.

    `encode_special_tokens` is not enough: T5's and XLM-R's own models still find `</s>` in a text.
    """
    tag, model = secrets.token_hex(8), document["model"]
    # A single character may be the model's only way to spell that character.
    special = [t for t in document["added_tokens"] if t["special"] and len(t["content"]) > 1]
    new = {token["content"]: f"\x01\x02{tag}:{token['id']};" for token in special}
    for token in special:
        token["content"] = new[token["content"]]
    if model["type"] == "Unigram":
        model["vocab"] = [(new.get(token, token), score) for token, score in model["vocab"]]
    else:
        model["vocab"] = {new.get(token, token): at for token, at in model["vocab"].items()}
        model["unk_token"] = new.get(model["unk_token"], model["unk_token"])
    if "merges" in model:
        model["merges"] = [m for m in model["merges"] if new.keys().isdisjoint((*m, "".join(m)))]
