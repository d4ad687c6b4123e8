"""Held-out bits per byte of a small language model, with each preset and with shared spelling.

It trains the tokenizers on a corpus's training text, and gives them to `trial`, which scores on 1
MB of its test text. Classic BPE has GPT-4's split. The same command continues an interrupted run.

    python -m benchmarks.language_model --corpora DIR --name web --output lm-web

The published figures are for the default size and for `--steps 1200 --seeds 2`, with only some of
the `--presets`. A model takes about 4 minutes of one core for 300 steps. For a GPU, try
`--vocab-size 32768 --width 512 --steps 280`.

The sizes were fixed before any tokenizers were compared. The learning rates are the best of those
tried for classic BPE, on a part of `web`'s training text. The features of shared spelling were
chosen with smaller models, on parts of the training text of `web` and `zh`.
"""

from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser

# The same tokenizer again, whose models share spelling.
SHARED = "unigram-2"
PRESETS = {
    "classic": {"preset": "classic", "split": "gpt4"},
    "standard": {"preset": "standard"},
    "compact": {"preset": "compact"},
    "unigram": {"preset": "unigram"},
    SHARED: {"preset": "unigram"},
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--name", default="web")
    parser.add_argument("--presets", nargs="+", default=list(PRESETS), choices=PRESETS)
    parser.add_argument("--vocab-size", type=int, default=8192)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--output", type=Path, required=True)
    options = vars(parser.parse_args())
    corpora, name, size = (options.pop(key) for key in ("corpora", "name", "vocab_size"))
    training, test = (corpora / f"{name}.{part}.jsonl.xz" for part in ("train", "test"))
    tokenizers = {
        label: hcb.train(training, size, show_progress=False, **PRESETS[label])
        for label in options.pop("presets")
    }
    sharing = [SHARED] if SHARED in tokenizers else []
    result = hcb.trial(tokenizers, training, eval_data=test, share_spelling_for=sharing, **options)
    print(result.summary())


if __name__ == "__main__":
    main()
