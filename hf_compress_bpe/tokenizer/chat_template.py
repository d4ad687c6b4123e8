"""Rendering an existing tokenizer's chat template."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tokenizers import Tokenizer, models

from hf_compress_bpe.tokenizer.folder import token_in_role
from hf_compress_bpe.tokenizer.splits import ALPHABET, NONE


class ChatTemplate:
    """Rendered by transformers, in its sandbox. A chat that the template refuses gives None."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        from transformers import PreTrainedTokenizerFast

        # Bytes are enough to see what a mask covers.
        plain = Tokenizer(models.BPE({char: at for at, char in enumerate(sorted(ALPHABET))}, []))
        plain.pre_tokenizer = NONE.pre_tokenizer()
        self._bytes = PreTrainedTokenizerFast(tokenizer_object=plain)
        self._given = config["chat_template"]
        self._roles = {
            f"{role}_token": token_in_role(config, role) or "" for role in ("bos", "eos")
        }
        self.marks_turns = any("endgeneration" in each for each in strings_in(self._given))

    def text(self, messages: list, tools: list | None = None) -> str | None:
        return self._applied(messages, tools, tokenize=False)

    def learned(self, messages: list, tools: list | None) -> str:
        """The text that TRL trains on, with `assistant_only_loss`."""
        found = self._applied(messages, tools, return_dict=True, return_assistant_tokens_mask=True)
        pairs = zip(found["input_ids"], found["assistant_masks"], strict=True) if found else ()
        return "".join(self._bytes.convert_ids_to_tokens([at for at, counts in pairs if counts]))

    def _applied(self, messages: list, tools: list | None, **how: bool) -> Any:
        with suppress(Exception):  # A template can raise anything.
            given = self._given
            named = {t["name"]: t["template"] for t in given} if isinstance(given, list) else given
            self._bytes.chat_template = named
            return self._bytes.apply_chat_template(messages, tools, **how, **self._roles)
        return None


def strings_in(value: Any) -> Iterator[str]:
    """Of a config, or of several templates, which may be a list or a mapping."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
