"""One interface over every kind of tokenizer, with nothing added to the text or cut from it."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
from tokenizers import Tokenizer, models

from hf_compress_bpe.errors import UsageError, import_extra, rust_errors_as
from hf_compress_bpe.tokenizer.loading import SlowTokenizerError, load_tokenizer
from hf_compress_bpe.tokenizer.splits import unspell

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# An Encoding takes many times the memory of its text, and about a kilobyte however short that is.
_BATCH_CHARACTERS, _CHARACTERS_PER_TEXT = 1_000_000, 32


def ids_of(tokenizer: Tokenizer, texts: Iterable[str]) -> Iterator[list[int]]:
    """Each text's ids, with no special tokens added."""
    for batch in _batches(texts):
        for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False):
            yield encoding.ids


def tokens_around(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids that the post-processor puts before each text, and those that it puts after it."""
    # The word goes through the post-processor alone, since the tokenizer may not know it.
    word = Tokenizer(models.WordLevel({"a": 0})).encode("a")
    around = tokenizer.post_process(word)
    at = around.special_tokens_mask.index(0)
    return around.ids[:at], around.ids[at + 1 :]


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text) + _CHARACTERS_PER_TEXT
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


class Encoded(NamedTuple):
    """The ids of several texts end to end, and how many each has."""

    ids: np.ndarray
    lengths: np.ndarray

    def rows(self) -> list[list[int]]:
        ids = self.ids.tolist()
        return [ids[start:end] for start, end in pairwise([0, *np.cumsum(self.lengths).tolist()])]


class Segment(NamedTuple):
    """A piece of a tokenized text that a person can read."""

    text: str
    ids: list[int]  # several where tokens divide a character


class Encoder(ABC):
    name: str
    origin: str
    vocab_size: int  # the largest id plus one
    # Special and other added tokens, which are matched in the text and not learned.
    added_ids: set[int]
    # If not, the alphabet is of characters.
    merges_bytes = True
    # What a piece starts with if it continues a word, and ends with if it ends one.
    marks: tuple[bytes, bytes] = (b"", b"")

    @abstractmethod
    def _encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def _decode(self, rows: Sequence[list[int]]) -> list[str]: ...

    @abstractmethod
    def token_bytes(self, token_id: int) -> bytes | None:
        """What a token stands for, or None for an id that the vocabulary skips."""

    @property
    def unknown_id(self) -> int | None:
        return None

    def pieces(self, text: str) -> list[str]:
        """The stretches of the normalized text that no token can leave, as far as can be told."""
        return [text]

    def encode(self, texts: Sequence[str], threads: int | None = None) -> list[list[int]]:
        if threads is None:
            return self._guarded(self._encode, texts, "encode")
        # tokenizers' own pool cannot be resized, but a batch of one text takes one thread.
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda text: self.encode([text])[0], texts))

    def decode(self, rows: Sequence[list[int]]) -> list[str]:
        return self._guarded(self._decode, rows, "decode")

    def encode_batch(self, texts: Sequence[str], threads: int | None = None) -> Encoded:
        rows = self.encode(texts, threads)
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Encoded(np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()), lengths)

    def encode_utf8(self, texts: Sequence[bytes], threads: int | None = None) -> Encoded:
        return self.encode_batch(list(map(bytes.decode, texts)), threads)

    def decode_batch(self, encoded: Encoded) -> list[str]:
        return self.decode(encoded.rows())

    def segments(self, ids: list[int]) -> list[Segment]:
        groups: list[tuple[bytearray, list[int]]] = []
        for token_id in ids:
            data = self.token_bytes(token_id) or b""
            continues_character = data and data[0] & 0xC0 == 0x80
            if not (groups and continues_character):
                groups.append((bytearray(), []))
            groups[-1][0].extend(data)
            groups[-1][1].append(token_id)
        return [Segment(data.decode(errors="backslashreplace"), ids) for data, ids in groups]

    def _guarded(self, call: Callable[[Any], list], rows: Sequence[Any], verb: str) -> list:
        def explain(error: BaseException) -> UsageError:
            return UsageError(
                f"The tokenizer {self.name} failed to {verb} the row of length "
                f"{len(rows[0]):,} that starts {rows[0][:40]!r}: {str(error)[:200]}. "
                "Split or drop that row, or repair the tokenizer."
            )

        try:
            with rust_errors_as(explain):
                return call(rows)
        except UsageError:
            if len(rows) == 1:
                raise
        return [self._guarded(call, [row], verb)[0] for row in rows]  # to name the row at fault


def load_encoder(spec: Any, *, revision: str | None = None) -> Encoder:
    """What `load_tokenizer` takes, and also slow tokenizers, tiktoken and `tiktoken:NAME`."""
    if revision is None:
        if isinstance(spec, Encoder):
            return spec
        if isinstance(spec, str) and spec.startswith("tiktoken:"):
            return _TiktokenEncoder(_tiktoken_encoding(spec.removeprefix("tiktoken:")))
        if hasattr(spec, "encode_ordinary"):
            return _TiktokenEncoder(spec)
        if isinstance(spec, Tokenizer) and not (spec.truncation or spec.padding or _drops(spec)):
            # Nothing to switch off, so no copy: custom Python parts could not be copied.
            return FastEncoder(spec, type(spec.model).__name__, "object")
    try:
        loaded = load_tokenizer(spec, revision=revision)
    except SlowTokenizerError as refusal:
        return SlowEncoder(refusal.slow, refusal.name)
    if _drops(loaded.tokenizer):
        loaded.tokenizer.model.dropout = None
    return FastEncoder(loaded.tokenizer, loaded.name, loaded.origin)


def _drops(tokenizer: Tokenizer) -> bool:
    return bool(getattr(tokenizer.model, "dropout", None))


def _tiktoken_encoding(name: str) -> Any:
    tiktoken = import_extra("tiktoken", f"tiktoken:{name}")
    if name not in tiktoken.list_encoding_names():
        known = ", ".join(tiktoken.list_encoding_names())
        raise UsageError(f"tiktoken has no encoding {name!r}; it has {known}.")
    try:
        return tiktoken.get_encoding(name)
    except Exception as error:
        raise UsageError(
            f"tiktoken could not download {name} ({type(error).__name__}). Check the connection, "
            "or set TIKTOKEN_CACHE_DIR to a folder that holds it."
        ) from error


def _is_byte_level(part: Any) -> bool:
    with suppress(Exception):  # A part that is written in Python has no repr.
        return "ByteLevel" in repr(part)
    return False


def _piece_bytes(token: str) -> bytes:
    if byte := _BYTE_TOKEN.fullmatch(token):
        return bytes.fromhex(byte[1])
    return token.replace("▁", " ").encode(errors="replace")


class FastEncoder(Encoder):
    def __init__(self, tokenizer: Tokenizer, name: str, origin: str) -> None:
        self.tokenizer, self.name, self.origin = tokenizer, name, origin
        self.vocab_size = max(tokenizer.get_vocab().values(), default=-1) + 1
        if not self.vocab_size:
            raise UsageError(f"The tokenizer {name} has an empty vocabulary; train it first.")
        self.added_ids = set(tokenizer.get_added_tokens_decoder())
        self.merges_bytes = any(map(_is_byte_level, (tokenizer.pre_tokenizer, tokenizer.decoder)))
        prefix = getattr(tokenizer.model, "continuing_subword_prefix", None) or ""
        suffix = getattr(tokenizer.model, "end_of_word_suffix", None) or ""
        self.marks = prefix.encode(), suffix.encode()
        self.is_plain_bpe = isinstance(tokenizer.model, models.BPE) and not any(self.marks)
        self.is_unigram = isinstance(tokenizer.model, models.Unigram)

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(ids_of(self.tokenizer, texts))

    def _decode(self, rows: Sequence[list[int]]) -> list[str]:
        return self.tokenizer.decode_batch(rows, skip_special_tokens=False)

    def pieces(self, text: str) -> list[str]:
        normalizer, split = self.tokenizer.normalizer, self.tokenizer.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        return [text[slice(*span)] for _, span in split.pre_tokenize_str(text)] if split else [text]

    @cached_property
    def unknown_id(self) -> int | None:
        model = self.tokenizer.model
        if self.is_unigram:
            return json.loads(model.__getstate__())["unk_id"]
        return self.tokenizer.token_to_id(model.unk_token) if model.unk_token else None

    def token_bytes(self, token_id: int) -> bytes | None:
        token = self.tokenizer.id_to_token(token_id)
        if token is None:
            return None
        if not self.merges_bytes:
            return _piece_bytes(token)
        try:
            return token.encode() if token_id in self.added_ids else unspell(token)
        except UnicodeEncodeError:
            return token.encode()


class _TiktokenEncoder(Encoder):
    def __init__(self, encoding: Any) -> None:
        self._encoding, self.vocab_size = encoding, encoding.n_vocab
        self.name, self.origin = f"tiktoken:{encoding.name}", "tiktoken"
        self.added_ids = set(map(encoding.encode_single_token, encoding.special_tokens_set))

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        if sum(map(len, texts)) < 1000 * len(texts) or len(texts) == 1:
            return list(map(self._encoding.encode_ordinary, texts))  # a task a text costs more
        return self._encoding.encode_ordinary_batch(texts, num_threads=os.cpu_count() or 1)

    def _decode(self, rows: Sequence[list[int]]) -> list[str]:
        return list(map(self._encoding.decode, rows))

    def pieces(self, text: str) -> list[str]:
        return [match[0] for match in regex.finditer(self._encoding._pat_str, text)]

    def token_bytes(self, token_id: int) -> bytes | None:
        try:
            return self._encoding.decode_single_token_bytes(token_id)
        except KeyError:
            return None


class SlowEncoder(Encoder):
    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer, self.name, self.origin = tokenizer, name, "slow"
        self.splits_specials = getattr(tokenizer, "split_special_tokens", False)
        self.vocab_size = max(len(tokenizer), max(tokenizer.get_vocab().values(), default=0) + 1)
        self.added_ids = {*tokenizer.added_tokens_decoder, *tokenizer.all_special_ids}
        # As in ByT5, which spells byte n as the character n.
        self._has_only_bytes = tokenizer.tokenize("é") == ["\xc3", "\xa9"]
        self.merges_bytes = hasattr(tokenizer, "byte_decoder") or self._has_only_bytes
        if hasattr(tokenizer, "wordpiece_tokenizer"):
            self.marks = b"##", b""

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        tokenize = partial(self._tokenizer.tokenize, split_special_tokens=self.splits_specials)
        return [self._tokenizer.convert_tokens_to_ids(tokenize(text)) for text in texts]

    def _decode(self, rows: Sequence[list[int]]) -> list[str]:
        return [self._tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in rows]

    @property
    def unknown_id(self) -> int | None:
        return self._tokenizer.unk_token_id

    def token_bytes(self, token_id: int) -> bytes | None:
        token = self._tokenizer.convert_ids_to_tokens(token_id)
        if token is None:
            return None
        if token not in self._tokenizer.added_tokens_encoder:
            if hasattr(self._tokenizer, "byte_decoder"):
                return unspell(token)
            if self._has_only_bytes:
                return token.encode("latin-1")
        return _piece_bytes(token)
