"""`demo`: the presets beside classic BPE, on text that every Python install has."""

import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.command import Printed, prints_json
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.options import Option, Options, Output, Overwrite, ShowProgress
from hf_compress_bpe.training.options import PresetName

# Third-party code, tests and generated tables differ between installs or are not real prose.
_LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "encodings"}
VOCAB_SIZE = 8192
HOLDOUT = 0.1
_ADVICE = """\
For a model, keep the default, standard. Choose compact if you pay by the token. Some of its
tokens span words, so prompts and cloze tests that stop mid-sentence suffer, word_ids() no longer
means words, and the evidence on large models is mixed. unigram can give a better model than
standard, but runs in fewer libraries. The trial command compares them on your text."""


@dataclass(frozen=True)
class DemoOptions(Options):
    output: Output = None
    preset: Annotated[PresetName, Option("The preset to describe and save.")] = "standard"
    overwrite: Overwrite = False
    show_progress: ShowProgress = True


def demo(options: DemoOptions) -> Printed:
    """Train on Python's own source and compare the presets with classic BPE."""
    texts = standard_library_texts()

    def train(**keywords: Any) -> "hcb.TrainResult":
        data = {"Python's standard library": iter(texts)}
        return hcb.train(data, VOCAB_SIZE, holdout=HOLDOUT, **keywords)

    result = train(**vars(options))
    lines = [f"Held-out bytes per token, with {VOCAB_SIZE:,} tokens:"]
    for name in () if prints_json() else dict.fromkeys(("standard", "compact", options.preset)):
        trained = result
        if name != options.preset:
            trained = train(preset=name, show_progress=options.show_progress)
        figures: Any = trained.record["held_out"]
        ours, classic = (figures[key]["bytes_per_token"] for key in ("tokenizer", "classic_bpe"))
        lines.append(f"  --preset {name:<9}{ours:>6.2f}{ours / classic - 1:>+8.1%} on classic BPE")
    saved = [f"Saved to {options.output}"] if options.output else []
    return Printed("\n".join([*lines, _ADVICE, "", result.summary(), *saved]), result.record)


def standard_library_texts() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    folders = [path for path in library.iterdir() if path.is_dir() and path.name not in _LEFT_OUT]
    files = [*library.glob("*.py"), *(file for folder in folders for file in folder.glob("*.py"))]
    if not files:
        raise UsageError(f"{library} holds no Python source. Run train on text of your own.")
    return [file.read_text(encoding="utf-8", errors="replace") for file in sorted(files)]
