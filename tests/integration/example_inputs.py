"""Small stand-ins for the files, models and data sets that the manual's examples name."""

import json
import re
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import pyarrow as pa
import pyarrow.parquet as pq

import hf_compress_bpe as hcb
from tests.support import bases
from tests.support.corpora import in_script, phrases_of

# A folder of the same name comes before the Hub.
MODELS = (
    *("openai-community/gpt2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
DATA_SET = "me/my-corpus"


def texts_by_path(real_text):
    """A path without a suffix is a folder. Only earlier manuals name those for Hindi."""
    source = "".join(real_text)
    code = [source[at : at + 2000] for at in range(0, 240_000, 2000)]
    phrases = phrases_of(real_text)
    english, aligned, held_out = phrases[:150], phrases[150:190], phrases[190:230]
    turkish, hindi = in_script(phrases[230:380], "ā"), in_script(phrases[380:530], "क")
    return {
        **dict.fromkeys(["corpus.jsonl", "corpus.txt", "corpus/0.parquet"], code[:50]),
        "part-1/0.jsonl": code[:25],
        "part-2/0.jsonl": code[25:50],
        "test.jsonl": code[50:60],
        **dict.fromkeys(["src", "code"], code[60:]),
        **dict.fromkeys(["crawl/0.jsonl", "en/0.jsonl"], english),
        **dict.fromkeys(["turkish.jsonl", "turkish.txt", "tr/0.jsonl"], turkish),
        "hi/0.jsonl": hindi,
        "test/web.jsonl": held_out,
        "test/code.jsonl": code[50:60],
        "test/tr.jsonl": in_script(held_out, "ā"),
        "news.jsonl": held_out,
        **dict.fromkeys(["aligned/en.txt", "en.jsonl"], aligned),
        **dict.fromkeys(["aligned/tr.txt", "de.jsonl"], in_script(aligned, "ā")),
        "aligned/hi.txt": in_script(aligned, "क"),
    }


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def write_texts(path, texts):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": texts}), path)
    elif path.suffix == ".jsonl":
        path.write_text(json_lines(texts))
    elif path.suffix:
        path.write_text("\n".join(texts) + "\n", encoding="utf-8")
    else:
        for number, text in enumerate(texts):
            write_texts(path / f"{number}.py", [text])


def write_model(name, texts, with_weights):
    if with_weights:
        from tests.support import tiny_models

        tiny_models.save(Path(name), "tied", bases.byte_level(texts, 400))
    else:
        # Enough words for a vocabulary that an example can shrink to 16,384 tokens.
        words = " ".join(map("".join, product(ascii_lowercase, repeat=3)))
        bases.with_template(bases.byte_level([*texts, words], 16_500)).save_pretrained(name)


def provide(examples, real_text, hub):
    """Put what the examples read in the current folder and on the stand-in Hub.

    Returns the Python names that a page leaves to its reader.
    """
    script = "\n".join(example.source for example in examples)
    texts = texts_by_path(real_text)
    for path, documents in texts.items():
        write_texts(Path(path), documents)
    corpus = texts["corpus.jsonl"]
    hub.add_dataset(DATA_SET, {"train.jsonl": json_lines(corpus)})
    for name in MODELS:
        if name in script:
            write_model(name, corpus, any(example.needs_torch for example in examples))
    for name, preset in (("my-tokenizer", "standard"), ("my-unigram", "unigram")):
        if (first_use := re.search(rf"(--output )?{name}", script)) and not first_use[1]:
            hcb.train(iter(corpus), 1000, preset=preset, output=name, show_progress=False)
    if "eval_dataset" not in script:
        return {}
    from tests.support import tiny_models

    row = {"input_ids": [3, 4, 5], "labels": [3, 4, 5]}
    return {"model": tiny_models.build("tied", 16), "eval_dataset": [row]}
