"""Run the studies that test the paper's claims. An interrupted one continues.

`python -m benchmarks.paper_figures` then turns the results into tables and plots.

Training text grows tenfold from 1,000 characters. It ends at 1e8 for English, which is the paper's
size, at 1e7 for code, and at all of the Turkish and Chinese. Unigram stops earlier. About
0.5 MB of held-out text is scored. The levels are gzip 6, zstd 3 and lzma 6, and a tokenizer's own
size is not counted. Counted entropy errs low and a held-out model errs high, so the true values lie
between the two.
"""

import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import COMMAND, ENGLISH, argument_parser

DOMAINS = ("news", "math", "code", "web", "tr", "zh")
LANGUAGES = ("en", "de", "es", "tr", "ru", "ar", "hi", "th", "ja", "zh")


def studies(corpora: Path) -> dict[str, list[str]]:
    def scale(names: tuple[str, ...], *domains: str) -> list[str]:
        return [
            "scale",
            *(f"{corpora}/{name}.train.jsonl.xz" for name in names),
            *(f"--eval-data={corpora}/{name}.test.jsonl.xz" for name in names),
            *(f"--domain={name}={corpora}/{name}.test.jsonl.xz" for name in domains),
        ]

    def families(unigram: str) -> list[str]:
        return [f"--families=ours,bpe,unigram={unigram},wordpiece,wordlevel", "--eval-bytes=500000"]

    up_to_ten_million = "--characters=1e3,1e4,1e5,1e6,1e7"
    return {
        "en": [*scale(ENGLISH, "code", "zh"), *families("1e7")],
        "code": [*scale(("code",), "web"), *families("1e7"), up_to_ten_million],
        "tr": [*scale(("tr",)), *families("1e6"), up_to_ten_million],
        "zh": [*scale(("zh",)), *families("1e6"), up_to_ten_million],
        # Eighteen times the text to score on, since counted entropies depend on its length.
        "en-long": [
            *scale(ENGLISH),
            "--families=bpe",
            "--vocab-sizes=16000",
            "--characters=1e3,1e5,1e7",
            "--eval-bytes=10000000",
        ],
        "pretrained": [
            "pretrained",
            *(f"--data={name}={corpora}/{name}.test.jsonl.xz" for name in DOMAINS),
            *(f"--language={name}={corpora}/parallel/{name}.jsonl.xz" for name in LANGUAGES),
            "--eval-bytes=500000",
        ],
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--output", type=Path, required=True, help="a folder for the studies")
    parser.add_argument("--only", action="append", choices=list(studies(Path())))
    arguments = parser.parse_args()
    for name, options in studies(arguments.corpora).items():
        if name in (arguments.only or [name]):
            command = ["study", *options, f"--output={arguments.output / name}"]
            print(f"$ hf-compress-bpe {shlex.join(command)}", flush=True)
            with subprocess.Popen([*COMMAND, *command]) as study:
                with suppress(KeyboardInterrupt):  # The study gets it too, and says what to do.
                    study.wait()
                if study.wait():
                    raise SystemExit(study.returncode)


if __name__ == "__main__":
    main()
