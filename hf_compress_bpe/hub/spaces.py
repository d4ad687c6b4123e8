"""Publishing a metric as a Space, where `evaluate.load("OWNER/NAME")` finds it."""

import sys
from importlib.metadata import packages_distributions

from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.hub.bundle import BUNDLED_PREFIX, bundle_metric
from hf_compress_bpe.hub.readme import place_card
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.measures.load_metric import metric_folder
from hf_compress_bpe.measures.settings import MetricName
from hf_compress_bpe.tokenizer.folder import CARD_FILE

SPARE_CARD_FILE = "METRIC_CARD.md"


def push_metric(
    name: MetricName,
    repo_id: str,
    *,
    private: bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    token: str | bool | None = None,
) -> str:
    """Publish a metric as a Space, in one commit, and return the commit's URL.

    People without this package can then load it with `evaluate.load(repo_id)`.

    Args:
        name: The metric.
        repo_id, private, revision, create_pr, token: As for `push`.
    """
    folder = metric_folder(name)
    repository = Repository(
        repo_id,
        repo_type="space",
        private=private,
        revision=revision,
        create_pr=create_pr,
        token=token,
    )
    space = repo_id.rpartition("/")[2]
    if space != name and not _can_name_a_script(space):
        raise UsageError(
            f"evaluate needs the Space's script to be called {space}.py, and that name has a dot "
            f"or would hide another module. Choose another name for the Space, such as {name}."
        )

    with repository.naming_the_command("push-metric", name, "To finish the push, run:"):
        repository.open()
        present = repository.file_names()
        if "app.py" in present and f"{space}.py" not in present:
            raise UsageError(
                f"The Space {repository.repo_id} holds another app. Delete its app.py, "
                "or choose another name."
            )
        texts = bundle_metric(folder, repository.repo_id)
        files = place_card(texts.pop(CARD_FILE), repository, present, spare_name=SPARE_CARD_FILE)
        files |= {file: text.encode() for file, text in texts.items()}
        stale = [file for file in present if _is_bundled(file) and file not in files]
        return repository.commit(files, f"Upload the metric {name}", delete=stale)


def _can_name_a_script(name: str) -> bool:
    taken = {"app", "gradio", *sys.stdlib_module_names, *packages_distributions()}
    return "." not in name and not name.startswith(BUNDLED_PREFIX) and name not in taken


def _is_bundled(file: str) -> bool:
    return file == SPARE_CARD_FILE or (file.startswith(BUNDLED_PREFIX) and file.endswith(".py"))
