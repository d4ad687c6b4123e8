"""The special tokens that this package adds to a tokenizer."""

import re

END_TOKEN = "<|endoftext|>"
PAD_TOKEN = "<|pad|>"
TURN_START, TURN_END = "<|im_start|>", "<|im_end|>"
# The names by which llama.cpp finds them.
FIM_TOKENS = ("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>")
RESERVED_TOKEN = "<|reserved_{}|>"
# The tokens that an option adds without the user's naming them.
IMPLIED_TOKEN = re.compile(
    "|".join(
        [*map(re.escape, (PAD_TOKEN, TURN_START, TURN_END, *FIM_TOKENS)), r"<\|reserved_\d+\|>"]
    )
)
