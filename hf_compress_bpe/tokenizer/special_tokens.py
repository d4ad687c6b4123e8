"""Tokens that mean something by their spelling: those that this package adds, and llama.cpp's."""

import re
from collections.abc import Collection

END_TOKEN = "<|endoftext|>"
PAD_TOKEN = "<|pad|>"
TURN_START, TURN_END = "<|im_start|>", "<|im_end|>"
# The names by which llama.cpp finds them.
FIM_TOKENS = ("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>")
RESERVED_TOKEN = "<|reserved_{}|>"
# For tools and reasoning. They are not special, since a server parses them in decoded text.
CHAT_TAGS = (
    *("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"),
    *("<think>", "</think>"),
)
MASKED_LM_TOKENS = ("[CLS]", "[SEP]", "[MASK]", "[PAD]")
_IMPLIED = (PAD_TOKEN, TURN_START, TURN_END, *FIM_TOKENS, *CHAT_TAGS, *MASKED_LM_TOKENS)
# The tokens that an option adds without the user's naming them.
IMPLIED_TOKEN = re.compile("|".join([*map(re.escape, _IMPLIED), r"<\|reserved_\d+\|>"]))

# Whatever a GGUF file says of them, llama.cpp ends generation at any of these.
_ENDS = """
    </s> <eos> [EOS] [e~[ <|endoftext|> <|end_of_text|> <｜end▁of▁sentence｜>
    <EOT> _<EOT> [EOT] <|eot|> <|eot_id|> <|eom_id|> <|end|> <|im_end|> <|ifm|im_end|>
    <end_of_turn> <end_of_utterance> <turn|>
    <|return|> <|call|> <|calls|> <|flush|> <|tool_response>
"""
# And at these, which it takes for the padding and the separators of fill-in-the-middle.
_SEPARATORS = """
    <PAD> [PAD] <fim-pad> <fim_pad> <|fim_pad|>
    <REPO> <reponame> <fim-repo> <|fim_repo|> <|repo_name|> <|file_sep|> <|plamo:file_separator|>
"""
_MARKERS = """
    <PRE> ▁<PRE> <fim-prefix> <fim_prefix> <|fim_prefix|> <|prefix|> <|code_prefix|>
    <SUF> ▁<SUF> <fim-suffix> <fim_suffix> <|fim_suffix|> <|suffix|> <|code_suffix|>
    <MID> ▁<MID> <fim-middle> <fim_middle> <|fim_middle|> <|middle|> <|code_middle|>
    <|plamo:fim_prefix|> <|plamo:fim_suffix|> <|plamo:fim_middle|>
    <｜fim▁begin｜> <｜fim▁hole｜> <｜fim▁end｜>
    <|start|> <|channel|> <|constrain|> <|message|>
"""

END_SPELLINGS = frozenset((_ENDS + _SEPARATORS).split())
# llama.cpp cuts these out of a text before it splits it, so none may be an ordinary token.
# They are compared with a token as the vocabulary spells it, so " </s>" is harmless.
CONTROL_SPELLINGS: frozenset[str] = END_SPELLINGS | frozenset(_MARKERS.split())


def end_tokens(vocab: Collection[str], eos: str | None) -> set[str]:
    """The tokens at which llama.cpp ends generation."""
    ends = {token for token in (eos, *END_SPELLINGS) if token and token in vocab}
    # It takes these for the vocabularies of gpt-oss and Gemma 4, even against the file's word.
    if ends & {"<|call|>", "<|calls|>"} and ends & {"<|return|>", "<|flush|>"}:
        ends.discard("<|end|>")
    if ends & {"<|tool_response>", "<|plamo:eos|>"}:
        ends.discard("</s>")
    return ends
