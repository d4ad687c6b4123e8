"""The default split on ten languages: its tokens beside other splits', and its ids in llama.cpp.

It trains 32,768 tokens on web, code and, at weight 5, the first 1,000 sentences of each language.
The other 997 sentences and 40 documents are scored. The default chooses gpt4-joiners here, whose
small losses are the price of having no whole-word tokens.
"""

import json
import lzma
import subprocess
import tempfile
from pathlib import Path

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table, read_corpus

TRAINING_LINES, HELD_OUT_DOCUMENTS = 1000, 40


def languages(corpora: Path) -> dict[str, list[str]]:
    return {
        path.name.split(".")[0]: [
            json.loads(line)["text"] for line in lzma.decompress(path.read_bytes()).splitlines()
        ]
        for path in sorted(corpora.glob("parallel/*.jsonl.xz"))
    }


def llama_ids(program: str, vocabulary: Path, text: str) -> list[int]:
    (file := vocabulary.with_suffix(".txt")).write_bytes(text.encode())
    command = [program, "-m", vocabulary, "-f", file, "--ids", "--no-bos", "--no-escape"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--llama-tokenize", required=True, help="llama.cpp's program")
    parser.add_argument("--weight", type=float, default=5, help="of each language")
    given = parser.parse_args()
    aligned = languages(given.corpora)
    sources = {name: lines[:TRAINING_LINES] for name, lines in aligned.items()}
    held_out = {name: "\n".join(lines[TRAINING_LINES:]) for name, lines in aligned.items()}
    for name in ("web", "code"):
        sources[name] = read_corpus(given.corpora, name, "train")
        held_out[name] = "\n".join(read_corpus(given.corpora, name, "test")[:HELD_OUT_DOCUMENTS])
    options = {"weights": dict.fromkeys(aligned, given.weight), "show_progress": False}
    default, *others = (
        hcb.train({name: iter(texts) for name, texts in sources.items()}, split=split, **options)
        for split in (None, "gpt4-marks", "gpt4")
    )

    def row(name: str, vocabulary: Path) -> list[str]:
        ids, *theirs = (each.tokenizer.encode(held_out[name]).ids for each in (default, *others))
        same = llama_ids(given.llama_tokenize, vocabulary, held_out[name]) == ids
        changes = (f"{len(ids) / len(each) - 1:+.1%}" for each in theirs)
        return [name, f"{len(ids):,}", *changes, "Yes" if same else "No"]

    with tempfile.TemporaryDirectory() as folder:
        runtime = hcb.export(default, vocabulary := Path(folder, "vocabulary.gguf"))["split"]
        header = ["Text", "Tokens", "Against gpt4-marks", "Against gpt4", f"Same ids as {runtime}"]
        print_table(header, (row(name, vocabulary) for name in held_out))


if __name__ == "__main__":
    main()
