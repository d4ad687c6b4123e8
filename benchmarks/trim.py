"""`trim` with its defaults on real models, for Turkish and English.

Each model is trimmed on all of `tr` and `web`. Both models are then loaded without this package,
through SentenceTransformer or transformers' Auto classes. Seen text is the start of training
documents. Unseen text is the Turkish and English parallel sentences, which are news. The cosine is
between sentence embeddings, or else between the means of the last hidden states.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer

from benchmarks.harness import (
    COMMAND,
    argument_parser,
    print_table,
    read_corpus,
    read_parallel,
    run_process,
)

MODELS = {
    "minilm": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", None),
    "mbert": ("google-bert/bert-base-multilingual-cased", "AutoModelForMaskedLM"),
    "xlmr": ("FacebookAI/xlm-roberta-base", "AutoModelForMaskedLM"),
    "t5": ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
}
CORPORA, LANGUAGES = ("tr", "web"), ("tr", "en")
SEEN, SEEN_WORDS = 50, 40
# The larger models read every so many of the unseen sentences.
STRIDE = 20


class Reader:
    def __init__(self, source: str, auto_class: str | None) -> None:
        self.sentences = None if auto_class else SentenceTransformer(source, device="cpu")
        if auto_class:
            self.model = getattr(transformers, auto_class).from_pretrained(source, dtype="float32")
            # AutoTokenizer drops SmolLM2's digit split, which its model was trained with.
            is_smol = source == MODELS["smollm2"][0]
            loader = transformers.PreTrainedTokenizerFast if is_smol else transformers.AutoTokenizer
            self.tokenizer = loader.from_pretrained(source)
        else:
            self.model, self.tokenizer = self.sentences[0].auto_model, self.sentences.tokenizer

    @torch.no_grad()
    def outputs(self, text: str) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Its embedding, and the logits if it has any."""
        if self.sentences:
            return self.sentences.encode(text, convert_to_tensor=True), None
        inputs = dict(self.tokenizer(text, return_tensors="pt"))
        if self.model.config.is_encoder_decoder:
            found = self.model(**inputs, labels=inputs["input_ids"])
            return found.encoder_last_hidden_state[0].mean(0), found.logits
        found = self.model(**inputs, output_hidden_states=True)
        return found.hidden_states[-1][0].mean(0), found.logits


def row(corpora: Path, name: str, output: Path) -> list[object]:
    source, auto_class = MODELS[name]
    base = Reader(source, auto_class)  # first, so that no download is timed
    texts = [corpora / f"{corpus}.train.jsonl.xz" for corpus in CORPORA]
    run = run_process([*COMMAND, "trim", source, *texts, "--output", output, "--quiet"])
    if not run.succeeded:
        raise SystemExit(run.output)
    trimmed = Reader(str(output), auto_class)
    assert "hf_compress_bpe" not in sys.modules
    id_map = json.loads((output / "id_map.json").read_text())["old_to_new"]
    old_ids, new_ids = list(map(int, id_map)), list(id_map.values())

    documents = (text for each in CORPORA for text in read_corpus(corpora, each, "train")[:SEEN])
    largest = 0.0
    for text in (" ".join(document.split(" ")[:SEEN_WORDS]) for document in documents):
        (old, old_logits), (new, new_logits) = base.outputs(text), trimmed.outputs(text)
        largest = max(largest, (old - new).abs().max().item())
        if auto_class:
            moved = old_logits[..., old_ids] - new_logits[..., new_ids]
            largest = max(largest, moved.abs().max().item())

    unseen = [text for language in LANGUAGES for text in read_parallel(corpora, language)]
    same = [base.tokenizer.tokenize(text) == trimmed.tokenizer.tokenize(text) for text in unseen]
    cosines = [
        torch.cosine_similarity(base.outputs(text)[0], trimmed.outputs(text)[0], 0).item()
        for text in unseen[:: STRIDE if auto_class else 1]
    ]
    before, after = base.model.num_parameters(), trimmed.model.num_parameters()
    return [
        source.partition("/")[2],
        f"{len(base.tokenizer):,} to {len(trimmed.tokenizer):,}",
        f"{after / 1e6:.1f}M ({after / before:.1%})",
        f"{largest:.1g}",
        f"{sum(same) / len(same):.1%}",
        f"{sum(cosines) / len(cosines):.4f} ({min(cosines):.3f})",
        f"{run.seconds:.0f} ({run.peak_megabytes:,.0f})",
    ]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    header = ["Model", "Tokens", "Parameters left", "Seen: largest change"]
    header += ["Unseen: same tokens", "Mean cosine (least)", "Seconds (peak MB)"]
    with tempfile.TemporaryDirectory() as scratch:
        rows = (row(arguments.corpora, name, Path(scratch, name)) for name in arguments.models)
        print_table(header, rows)


if __name__ == "__main__":
    main()
