"""A large base under a small budget, judged by the peak of the command's own process."""

import itertools
import re
import string
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from hf_compress_bpe.memory import Resources, parse_size

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

TOKENS = 262_144
# A child's ru_maxrss starts at its parent's, but VmHWM does not.
REPORTING_THE_PEAK = """
import atexit, pathlib, sys
from hf_compress_bpe.cli.main import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, real_text):
    folder = tmp_path_factory.mktemp("large")
    words = (itertools.product(string.ascii_lowercase, repeat=length) for length in (2, 3, 4))
    merged = list(itertools.islice(map("".join, itertools.chain(*words)), TOKENS - 256))
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *merged]
    vocab = {token: index for index, token in enumerate(tokens)}
    base = Tokenizer(models.BPE(vocab, [(token[:-1], token[-1]) for token in merged]))
    base.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    base.decoder = decoders.ByteLevel()
    base.save(str(folder / "base.json"))
    (folder / "text.txt").write_text("".join(real_text), encoding="utf-8")
    return folder


def run_within(budget, arguments, output, workplace):
    """The command's stderr, once its peak is known to be inside the budget."""
    flags = ["--max-memory", budget, "--output", output, "--threads", "2"]
    done = subprocess.run(
        [sys.executable, "-c", REPORTING_THE_PEAK, *arguments.split(), *flags],
        cwd=workplace,
        capture_output=True,
        text=True,
    )
    assert int(re.search(r"VmHWM:\s+(\d+) kB", done.stdout)[1]) * 1024 < parse_size(budget)
    return done.stderr


def size_of(folder):
    return Tokenizer.from_file(str(Path(folder, "tokenizer.json"))).get_vocab_size()


@pytest.mark.slow
def test_extend_is_refused_first_and_fits_in_the_budget_that_it_names(workplace, tmp_path):
    arguments, output = "extend base.json text.txt --new-tokens 100", tmp_path / "out"
    (refusal,) = run_within("800MB", arguments, output, workplace).splitlines()
    assert not output.exists()
    budget = re.search(r"too large.*Pass --max-memory (\d+MB)", refusal)[1]
    run_within(budget, arguments, output, workplace)
    assert size_of(output) == TOKENS + 100


@pytest.mark.slow
@pytest.mark.parametrize("command", ["shrink base.json", "train --like base.json"])
def test_a_small_result_from_a_large_base_fits_in_the_least_budget(workplace, tmp_path, command):
    run_within("800MB", f"{command} text.txt --vocab-size 2000", tmp_path, workplace)
    assert size_of(tmp_path) == 2000


def test_only_a_large_base_takes_room_from_words():
    resources = Resources.of(1, "800MB")
    # As GPT-2 does.
    assert resources.beside(165_000_000, "small").max_symbols == resources.max_symbols
    assert 0 < resources.beside(350_000_000, "large").max_symbols < resources.max_symbols * 0.7
