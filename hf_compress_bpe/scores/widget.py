"""The Gradio page of a metric. `evaluate`'s own does not run on Gradio 4 or later."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import evaluate
import gradio

from hf_compress_bpe.errors import UsageError

_EXAMPLE = "A tokenizer cuts text into tokens.\nFewer tokens cost less, and fit in more text."
_ALIGNED_EXAMPLE = "en: The river is cold.\nde: Der Fluss ist kalt.\nuk: Річка холодна."


def build_app(script: Path) -> Any:
    metric = evaluate.load(str(script.resolve()), keep_in_memory=True)
    aligned = "language" in metric.extra_columns

    def compute(text: str, tokenizer: str, upload: str | None) -> str:
        lines = [line for line in (text or "").split("\n") if line.strip()]
        try:
            if not lines:
                raise UsageError("There is nothing to score. Type some text.")
            # As iterators, so that no answer tells a visitor which files the server has.
            data = _by_language(lines) if aligned else iter(lines)
            scores = metric.compute(data=data, tokenizer=upload or _allowed(tokenizer or ""))
        except UsageError as error:
            return f"Error: {error}"
        return json.dumps(scores, indent=2, ensure_ascii=False)

    return gradio.Interface(
        compute,
        inputs=[
            gradio.Textbox(
                _ALIGNED_EXAMPLE if aligned else _EXAMPLE,
                lines=8,
                label="LANGUAGE: text, one a line" if aligned else "Documents, one a line",
            ),
            gradio.Textbox("openai-community/gpt2", label="Tokenizer on the Hub"),
            gradio.File(label="Or your own tokenizer.json", file_types=[".json"]),
        ],
        outputs=gradio.Code(language="json", label="Scores"),
        title=script.stem.replace("_", " ").capitalize(),
        description=metric.description,
        flagging_mode="never",
        api_name="compute",
    )


def _by_language(lines: list[str]) -> dict[str, Iterator[str]]:
    texts: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        language, colon, text = line.partition(":")
        if not colon:
            raise UsageError(f"Line {number} must start with its language, as in `en: Hello`.")
        texts.setdefault(language.strip(), []).append(text.strip())
    return {language: iter(each) for language, each in texts.items()}


def _allowed(name: str) -> str:
    """Visitors to a Space may name Hub models, not the server's files."""
    name = name.strip()
    return f"{name}@main" if "SPACE_ID" in os.environ and "@" not in name else name
