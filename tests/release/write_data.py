"""Writes `data/`. Run it only in a checkout of a release, never to make a failing test pass:

    python -m tests.release.write_data

The stored data is from commit d04dcc1, version 0.1.0.
"""

import inspect
import json
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import tokenizers
from zlib_ng import zlib_ng

import hf_compress_bpe as hcb
from tests import bases
from tests.release import cases, compare, surface

COMMANDS = [
    *["", "count", "demo", "export", "extend", "measure", "push", "push-metric", "show", "shrink"],
    *["study pretrained", "study scale", "study size", "train"],
]
ENGLISH = (
    "the of and to a in that it is was for on with as by river stone bridge water garden morning "
    "letter window people don't we'll it's between through walked carried remembered building "
    "slowly northern measure question café Zoë naïve harbour lantern thousand because"
)
SYLLABLES = {
    "latin": "ka lo mi ter sun ing pre st or ble qu an ed th",
    "cyrillic": "ре ка ми но сто ль ще да вы пр ой",
    "greek": "πο τα μό ς λι θο γέ φυ ρα νε ου",
    "devanagari": "न दी प त्थ र पु ल पा नी में",
    "han": " ".join(map(chr, range(0x5C71, 0x5C71 + 400))),
}


class Writer:
    """Made-up text whose words follow Zipf's law."""

    def __init__(self):
        self.random = random.Random(0)
        self.words = {
            script: [
                "".join(self.random.choices(syllables.split(), k=self.random.randint(1, 3)))
                for _ in range(400)
            ]
            for script, syllables in SYLLABLES.items()
        }
        self.words["latin"][:0] = ENGLISH.split()

    def some(self, script, length, most=None):
        words = self.words[script][:most]
        return self.random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=length)

    def sentence(self, script, most=None):
        words = self.some(script, self.random.randint(4, 14), most)
        if script == "han":
            return "".join(words) + "。"
        return " ".join(words).capitalize() + self.random.choice([".", ".", "?", ", of the river."])

    def line(self, kind, most):
        if kind in SYLLABLES:
            return " ".join(self.sentence(kind, most) for _ in range(self.random.randint(1, 3)))
        a, b, c = self.some("latin", 3)
        number = self.random.randrange(10 ** self.random.randint(1, 7))
        if kind == "numbers":
            return f"{a}\t{number}\t{number / 64:.2f}%  ${number:,} 🌊\r"
        return f'def {a}_{b}(self, {c}={number}):\n    return self.{c}["{a}"]  # {b}\n'

    def documents(self, how_many, kinds, most=None):
        return [
            "\n".join(self.line(kind, most) for _ in range(self.random.randint(1, 4)))
            for kind in self.random.choices(list(kinds), list(kinds.values()), k=how_many)
        ]


def write_texts():
    writer = Writer()
    mix = {"latin": 12, "code": 4, "numbers": 2, "cyrillic": 1, "devanagari": 0.5, "han": 0.5}
    files = {
        cases.TRAIN: writer.documents(280, mix, 200),
        cases.HELD_OUT: writer.documents(60, mix, 200),
        cases.OTHER: writer.documents(75, {"greek": 2, "han": 5, "code": 1, "latin": 1}),
        cases.LANGUAGES["en"]: [writer.sentence("latin") for _ in range(30)],
        cases.LANGUAGES["el"]: [writer.sentence("greek") for _ in range(30)],
    }
    Path("text").mkdir()
    for path, texts in files.items():
        lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
        Path(path).write_bytes("".join(lines).encode())


def write_bases():
    texts = cases.texts(cases.TRAIN)
    bases.with_template(bases.byte_level(texts, 400)).save_pretrained(cases.BYTE_LEVEL)
    # These two know only ASCII, so most of the other text's characters are new to them.
    texts = [text for text in texts if text.isascii()]
    sentencepiece = bases.sentencepiece_style(texts, 500, metaspace=True)
    lossy = bases.edited(sentencepiece, lambda file: file["model"].update(byte_fallback=False))
    for folder, tokenizer in {cases.SENTENCEPIECE: sentencepiece, "bases/lossy": lossy}.items():
        Path(folder).mkdir()
        tokenizer.save(f"{folder}/tokenizer.json", pretty=False)


def interrupted(function, after=300):
    calls = count()

    def distinct_pairs(*arguments):  # A checkpoint knows a function by its name.
        if next(calls) >= after:
            raise KeyboardInterrupt
        return function(*arguments)

    return distinct_pairs


def write_formats():
    for folder, write in cases.FOLDERS.items():
        write(folder)
    hcb.count(cases.TRAIN, "shard.parquet", show_progress=False)
    hcb.export("trained", "ranks.tiktoken")
    with suppress(KeyboardInterrupt):
        objective = interrupted(cases.CountingObjective().function)
        cases.train("checkpoints/function", objective=objective, **cases.PROBING)
    with (
        suppress(KeyboardInterrupt),
        mock.patch.object(zlib_ng, "compress", interrupted(zlib_ng.compress)),
    ):
        cases.train("checkpoints/gzip", objective="gzip", **cases.PROBING)
    for name, (study, _) in cases.STUDIES.items():
        study(output=f"studies/{name}")
        for report in ("results.csv", "report.html"):
            Path("studies", name, report).unlink()


@contextmanager
def in_a_copy():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(cases.DATA, folder, dirs_exist_ok=True)
        with chdir(folder):
            yield


def hash_of(write):
    with in_a_copy():
        write("out")
        return cases.tokenizer_hash("out")


def hashes():
    def by_a_function(output):
        cases.train(output, objective=cases.CountingObjective().function, **cases.PROBING)

    found = {name: hash_of(write) for name, write in cases.TOKENIZERS.items()}
    assert len(set(found.values())) == len(found), "an option has no effect on this text"
    return {
        **found,
        "function": hash_of(by_a_function),
        **{f"ids of {folder}": cases.ids_hash(cases.ids_of(folder)) for folder in cases.FOLDERS},
    }


def describe(member):
    if member is hcb.TrainResult or not callable(member):
        return {}
    if inspect.isclass(member) and issubclass(member, Exception):
        return {"base": member.__base__.__name__}
    return {"parameters": compare.parameters_of(member)}


def members_of(instance):
    """Without what it inherits from datatrove or evaluate."""
    if hasattr(instance, "compute"):
        names = ["add", "add_batch", "compute"]
    elif hasattr(instance, "run"):
        names = ["output_folder", "run"]
    else:
        names = [name for name in dir(instance) if not name.startswith("_")]
    return {name: describe(getattr(instance, name)) for name in names}


def printed_by(command, flag):
    with in_a_copy():
        arguments = [sys.executable, "-m", "hf_compress_bpe", *command.split(), flag]
        return subprocess.check_output(arguments, encoding="utf-8")


def public_surface():
    return {
        "modules": {
            name: {member: describe(getattr(module, member)) for member in module.__all__}
            for name, module in surface.modules().items()
        },
        "instances": {name: members_of(make()) for name, make in surface.INSTANCES.items()},
        "flags": {each: sorted(compare.flags_in(printed_by(each, "--help"))) for each in COMMANDS},
        "json": {
            name: sorted(compare.key_paths(json.loads(printed_by(command, "--json"))))
            for name, command in cases.JSON_COMMANDS.items()
        },
    }


def environment():
    return {
        "hf_compress_bpe": hcb.__version__,
        "tokenizers": tokenizers.__version__,
        "compressors": compare.compressor_fingerprints(),
    }


def scores():
    return {name: score() for name, score in cases.SCORES.items()}


def as_json(value, depth, indent=""):
    """Indented only down to `depth`, which keeps the files small and searchable."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + " "
    if isinstance(value, list):
        ends, items = "[]", [as_json(item, depth - 1, inner) for item in value]
    else:
        ends = "{}"
        items = [f"{json.dumps(k)}: {as_json(v, depth - 1, inner)}" for k, v in value.items()]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def main():
    shutil.rmtree(cases.DATA, ignore_errors=True)
    (cases.DATA / "expected").mkdir(parents=True)
    with chdir(cases.DATA):
        write_texts()
        write_bases()
        write_formats()
    for name, make, depth in [
        ("environment", environment, 2),
        ("hashes", hashes, 1),
        ("scores", scores, 3),
        ("surface", public_surface, 5),
    ]:
        with in_a_copy():
            content = as_json(make(), depth) + "\n"
        (cases.DATA / "expected" / f"{name}.json").write_bytes(content.encode())


if __name__ == "__main__":
    main()
