"""The tokens that llama.cpp knows by their spelling, whatever type a GGUF file gives them."""

# Generation stops at any of these.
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
