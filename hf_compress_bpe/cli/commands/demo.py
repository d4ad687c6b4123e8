from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.flag import choice, print_result, takes
from hf_compress_bpe.cli.train_flags import of_train
from hf_compress_bpe.training.presets import PresetName

VOCAB_SIZE = 8192
HOLDOUT = 0.1
_ADVICE = """\
For a model, keep the default, standard. Choose compact if you pay by the token. Some of its
tokens span words, so prompts and cloze tests that stop mid-sentence suffer, word_ids() no longer
means words, and the evidence on large models is mixed."""


@takes(
    preset=choice(PresetName, None, "The preset to describe and save. [default: standard]"),
    **of_train("overwrite show_progress"),
)
def command(
    as_json: bool,
    output: Annotated[Path | None, Option(metavar="DIR", help="Save the tokenizer here.")] = None,
    **keywords: Any,
) -> None:
    """Train on Python's own source and compare the presets with classic BPE."""
    from hf_compress_bpe.cli.demo_text import standard_library_texts

    texts = standard_library_texts()

    def train(**options: Any) -> "hcb.TrainResult":
        data = {"Python's standard library": iter(texts)}
        return hcb.train(data, VOCAB_SIZE, holdout=HOLDOUT, **options)

    result = train(output=output, **keywords)
    lines = [f"Held-out bytes per token, with {VOCAB_SIZE:,} tokens:"]
    for name in () if as_json else ("standard", "compact"):
        trained = result
        if name != result.record["settings"]["preset"]:
            trained = train(preset=name, show_progress=keywords["show_progress"])
        figures: Any = trained.record["held_out"]
        ours, classic = (figures[key]["bytes_per_token"] for key in ("tokenizer", "classic_bpe"))
        lines.append(f"  --preset {name:<9}{ours:>6.2f}{ours / classic - 1:>+8.1%} on classic BPE")
    lines += [_ADVICE, "", result.summary(), *([f"Saved to {output}"] if output else [])]
    print_result("\n".join(lines), result.record, as_json=as_json)
