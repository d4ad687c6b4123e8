"""Changing over from `tokenizers` once there is enough text. Until then, numba is not imported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hf_compress_bpe.memory import usable_cores
from hf_compress_bpe.tokenizer.encoders import Encoded, Encoder, FastEncoder

if TYPE_CHECKING:
    from hf_compress_bpe.encoding.compiled import Compiled

# On a shorter batch, setting up costs more than it saves.
MIN_BYTES = 1_500_000
_CHECKED_TEXTS, _CHECKED_CHARACTERS = 50, 2000


def compiled_encoder(encoder: Encoder, *, show_progress: bool = False, busy: int = 0) -> Encoder:
    """An encoder that gives the same ids, and sooner if it can.

    The caller keeps so many threads `busy` meanwhile, which matters only at the compiled speed.
    """
    if (
        type(encoder) is FastEncoder
        and encoder.merges_bytes
        and (encoder.is_plain_bpe or encoder.is_unigram)
    ):
        return _SwitchingEncoder(encoder, show_progress, busy)
    return encoder


class _SwitchingEncoder(FastEncoder):
    """Changes over at its first long batch, if both ways agree on a sample of that."""

    def __init__(self, plain: FastEncoder, show_progress: bool, busy: int) -> None:
        vars(self).update(vars(plain))
        self._show_progress, self._busy = show_progress, busy
        self._is_decided = self._decodes = False
        self._compiled: Compiled | None = None

    def encode_batch(self, texts: Sequence[str], threads: int | None = None) -> Encoded:
        if self._is_decided and self._compiled is None:
            return super().encode_batch(texts, threads)
        return self.encode_utf8(list(map(str.encode, texts)), threads)

    def encode_utf8(self, texts: Sequence[bytes], threads: int | None = None) -> Encoded:
        if not self._is_decided and sum(map(len, texts)) >= MIN_BYTES:
            self._decide(list(map(bytes.decode, texts)))
        if self._compiled is None:
            return super().encode_batch(list(map(bytes.decode, texts)), threads)
        encoded, refused = self._compiled.encode(texts, (threads or usable_cores()) - self._busy)
        if not refused.size:
            return encoded
        others = super().encode_batch([texts[index].decode() for index in refused], threads)
        places = np.repeat(np.cumsum(encoded.lengths)[refused], others.lengths)
        encoded.lengths[refused] = others.lengths
        return Encoded(np.insert(encoded.ids, places, others.ids), encoded.lengths)

    def decode_batch(self, encoded: Encoded) -> list[str]:
        if self._compiled and self._decodes:
            return self._compiled.decode(encoded)
        return super().decode_batch(encoded)

    def _decide(self, texts: Sequence[str]) -> None:
        from hf_compress_bpe.encoding.bpe import CompiledBpe
        from hf_compress_bpe.encoding.unigram import CompiledUnigram
        from hf_compress_bpe.jit.kernels import announce_compiling

        if self._show_progress:
            announce_compiling()
        self._is_decided, self._compiled = (
            True,
            (CompiledUnigram if self.is_unigram else CompiledBpe).of(self),
        )
        if self._compiled is None:
            return
        spread = texts[:: len(texts) // _CHECKED_TEXTS + 1]
        sample = [text[: _CHECKED_TEXTS * _CHECKED_CHARACTERS // len(spread)] for text in spread]
        found, expected = self.encode_batch(sample), self.encode(sample)
        if found.rows() != expected:
            self._compiled = None
        elif type(self.tokenizer.decoder).__name__ == "ByteLevel":
            self._decodes = self._compiled.decode(found) == self.decode(expected)
