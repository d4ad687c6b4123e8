"""Train the tokenizers, and put them in one folder with the text: all that `train` reads."""

import lzma
import shutil
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, read_corpus
from benchmarks.language_model.plan import SIZES, TOKENIZERS


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args(argv)
    size, folder = SIZES[arguments.size], arguments.output

    folder.mkdir(parents=True, exist_ok=True)
    for name, part in product(size.corpora, ("train", "test")):
        file = f"{name}.{part}.jsonl.xz"
        shutil.copyfile(arguments.corpora / file, folder / file)
    texts = [text for name in size.corpora for text in read_corpus(folder, name, "train")]
    for name, options in TOKENIZERS.items():
        tokenizer = hcb.train(iter(texts), size.vocab_size, **options).tokenizer
        (folder / f"{name}.json.xz").write_bytes(lzma.compress(tokenizer.to_str().encode()))


if __name__ == "__main__":
    main()
