"""Runs each notebook in a real kernel, which can reach only an empty stand-in for the Hub."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.corpora import in_script, phrases_of
from tests.support.fake_hub import hub_fixture  # noqa: F401

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
NAMES = ["metrics_tour", "multilingual", "paper_experiments", "quick_start"]

STAY_ON_LOOPBACK = """
import sys

def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        # Not an Exception, which a library could take for being offline.
        raise SystemExit(f"a request for {arguments[0]} was about to leave this machine")

sys.addaudithook(stay_on_loopback)
"""


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


def tagged(notebook, tag):
    (cell,) = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


class Session:
    def __init__(self, client):
        self.client = client

    def run(self, source):
        self.client.nb.cells.append(cell := nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cell, len(self.client.nb.cells) - 1).outputs

    def run_all(self, notebook):
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        return [output for cell in cells for output in self.run(cell.source)]

    def value(self, expression):
        outputs = self.run(f"import json; print(json.dumps({expression}))")
        return json.loads("".join(output.text for output in outputs))


@pytest.fixture
def kernel(hub, tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    with _started(tmp_path) as session:
        session.run(STAY_ON_LOOPBACK)
        assert session.value("__import__('os').environ['HF_ENDPOINT']") == hub.url
        yield session


@contextmanager
def _started(folder):
    client = nbclient.NotebookClient(nbformat.v4.new_notebook(), timeout=300, kernel_name="python3")
    with client.setup_kernel(cwd=str(folder)):
        yield Session(client)


@pytest.fixture
def run_on_own_corpus(kernel, tmp_path, real_text):
    """Runs a notebook again, with other text and sizes in its corpus cell and no other change."""

    def run(notebook):
        for name, texts in (("train", real_text[:8]), ("test", real_text[8:9])):
            lines = "".join(json.dumps({"text": text[:9000]}) + "\n" for text in texts)
            (tmp_path / f"{name}.jsonl").write_text(lines)
        tagged(notebook, "corpus").source += (
            "\nTRAIN, TEST, OTHER_DOMAIN = 'train.jsonl', 'test.jsonl', ['Some prose. ' * 50]"
            "\nVOCAB_SIZE, LZ_VOCAB_SIZE, CHARACTERS = 600, 270, [5000]"
            "\ndel files"
        )
        kernel.run("%reset -f")
        kernel.run_all(notebook)
        return len(real_text[8][:9000].encode())

    return run


def plots_in(outputs):
    return sum("image/png" in output.get("data", ()) for output in outputs)


def test_every_notebook_is_tested_and_stored_without_outputs():
    assert sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")) == NAMES
    for notebook in map(read, NAMES):
        nbformat.validate(notebook)
        assert not any(
            cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells
        )


@pytest.mark.slow
def test_quick_start(kernel, hub, tmp_path, run_on_own_corpus):
    notebook = read("quick_start")
    assert "Round trip is exact: True" in str(kernel.run_all(notebook))
    assert kernel.value("rows[2]['bytes_per_token_difference']['low']") > 0
    assert hub.requests == []

    publish = tagged(notebook, "publish")
    publish.source = publish.source.replace("REPO = None", "REPO = 'me/quick-start'")
    test_bytes = run_on_own_corpus(notebook)
    assert kernel.value("rows[0]['bytes']") == test_bytes
    repo = hub.repo("me/quick-start")
    saved = tmp_path / "quick-start-tokenizer" / "tokenizer.json"
    assert (repo.private, repo.files()["tokenizer.json"]) == (True, saved.read_bytes())


def add_configs(hub, name, column, texts):
    """A data set with these texts, by config and split."""
    configs, files = [], {}
    for config, splits in texts.items():
        paths = [{"split": split, "path": f"{config}/{split}.jsonl"} for split in splits]
        configs.append({"config_name": config, "data_files": paths})
        for entry, rows in zip(paths, splits.values(), strict=True):
            files[entry["path"]] = "".join(json.dumps({column: row}) + "\n" for row in rows)
    hub.add_dataset(name, {"README.md": f"---\nconfigs: {json.dumps(configs)}\n---\n", **files})


@pytest.mark.slow
def test_multilingual(kernel, hub, real_text):
    notebook = read("multilingual")
    publish = tagged(notebook, "publish")
    publish.source = publish.source.replace("REPO = None", "REPO = 'me/multilingual'")

    printed = str(kernel.run_all(notebook))
    assert "The text is made up instead" in printed
    assert "The same tokenizer: True" in printed
    gaps = kernel.value("gaps.to_dict()")
    assert gaps["parity"] < 1.1 < gaps["as given"]
    assert b"## Mixture" in hub.repo("me/multilingual").files()["README.md"]

    # Once the data sets are there, the same cell reads them.
    phrases, articles, sentences = phrases_of(real_text), {}, {}
    for language, letter in {"en": "a", "ru": "\u0430", "tr": "ā", "zh": "中"}.items():
        texts = in_script(phrases[:30], letter)
        articles[f"20231101.{language}"] = {"train": texts[:20]}
        sentences[language] = {"validation": texts[20:25], "test": texts[25:]}
    add_configs(hub, "wikimedia/wikipedia", "text", articles)
    add_configs(hub, "facebook/xnli", "hypothesis", sentences)
    corpus = tagged(notebook, "corpus").source
    assert "The text is from Wikipedia and XNLI" in str(kernel.run(corpus))
    assert kernel.value("TEST['tr']") == articles["20231101.tr"]["train"][::10]
    assert kernel.value("ALIGNED_TEST['zh']") == sentences["zh"]["test"]


@pytest.mark.slow
def test_metrics_tour(kernel, hub, run_on_own_corpus):
    notebook = read("metrics_tour")
    assert plots_in(kernel.run_all(notebook)) == 1
    assert kernel.value("scores.index[~scores['lossless']].tolist()") == ["lowercasing"]
    assert kernel.value("row['shuffled_entropy']['5'] / row['unigram_entropy']") < 0.1
    assert kernel.value("utilization['capacity_utilization']") == 0.5

    assert run_on_own_corpus(notebook) == kernel.value("rows[0]['bytes']")
    assert hub.requests == []


@pytest.mark.slow
def test_paper_experiments(kernel, hub, run_on_own_corpus):
    notebook = read("paper_experiments")
    assert plots_in(kernel.run_all(notebook)) == 5
    assert kernel.value("study.findings['failures'] + comparison.findings['failures']") == []
    assert kernel.value("[len(scale), lz['bytes_per_token']['bytes']]") == [5 * 4 * 2, 1]
    first, *_, last = kernel.value("trace['stream_size'].tolist()")
    assert last < first

    assert run_on_own_corpus(notebook) == kernel.value("rows[0]['bytes']")
    assert hub.requests == []
