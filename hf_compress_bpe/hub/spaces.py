"""Publishing a metric as a Space, where `evaluate.load("OWNER/NAME")` finds it."""

import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import jinja2

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.hub.bundle import BUNDLED_PREFIX, bundle_metric
from hf_compress_bpe.hub.metadata import Metadata, join_card, scalar, split_card, value_of
from hf_compress_bpe.hub.options import PushMetricOptions, RepositoryOptions
from hf_compress_bpe.hub.readme import place_card
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say
from hf_compress_bpe.scores.options import metric_folder
from hf_compress_bpe.tokenizer.folder import CARD_FILE

SPARE_CARD_FILE = "METRIC_CARD.md"
STATIC_PAGE_FILE = "index.html"

_GRADIO_KEYS = ("sdk_version", "python_version")
_NEW_STATIC_PAGE_TEXT = "Welcome to your static Space!"


@takes(PushMetricOptions)
def push_metric(options: PushMetricOptions) -> str:
    """Publish a metric as a Space, in one commit, and return the commit's URL.

    People without this package can then load it with `evaluate.load(repo_id)`. A new Space
    runs a Gradio page if the account allows that, and is static otherwise.
    """
    name, repo_id, overwrite = options.name, options.repo_id, options.overwrite
    folder = metric_folder(name)
    repository = Repository(repo_id, repo_type="space", **options.values_of(RepositoryOptions))
    space = repo_id.rpartition("/")[2]
    if space != name and not _can_name_a_script(space):
        raise UsageError(
            f"evaluate needs the Space's script to be called {space}.py, and that name has a dot "
            f"or would hide another module. Choose another name for the Space, such as {name}."
        )

    preface = "To finish the push, run:"
    with repository.naming_the_command("push-metric", name, preface, overwrite=overwrite):
        repository.open()
        present = list(repository.file_hashes())
        readme = repository.read_text(CARD_FILE) if CARD_FILE in present else ""
        metadata, _ = split_card(readme)
        is_ours = f"{space}.py" in present and any(map(_is_bundled, present))
        their_app = not (is_ours or overwrite) and _find_app(repository, present, metadata, space)
    if their_app:
        raise UsageError(
            f"The Space {repository.repo_id} holds another app. Delete its {their_app}, "
            f"choose another name, or pass {option('overwrite', True)}."
        )

    texts = bundle_metric(folder, repository.repo_id)
    if repository.made_static or value_of(metadata, "sdk") == "static":
        texts |= _static_files(texts[CARD_FILE], repository.repo_id)
    if repository.made_static:
        say(
            "A Gradio Space needs a subscription, so this one is static. evaluate.load works alike."
        )
    files = place_card(
        texts.pop(CARD_FILE),
        readme,
        repository.repo_id,
        spare_name=SPARE_CARD_FILE,
        needed_keys=("sdk", "app_file", *_GRADIO_KEYS),
    )
    files |= {file: text.encode() for file, text in texts.items()}
    stale = [file for file in present if _is_bundled(file) and file not in files]
    with repository.naming_the_command("push-metric", name, preface, overwrite=overwrite):
        return repository.commit(files, f"Upload the metric {name}", delete=stale)


def _find_app(
    repository: Repository, present: list[str], metadata: Metadata, space: str
) -> str | None:
    """The file that the Space runs or shows, unless that is the Hub's placeholder."""
    if repository.made_static:
        return None
    names = (
        value_of(metadata, "app_file"),
        "app.py",
        "Dockerfile",
        f"{space}.py",
        STATIC_PAGE_FILE,
    )
    app = next((name for name in names if name in present), None)
    is_placeholder = app == STATIC_PAGE_FILE and _NEW_STATIC_PAGE_TEXT in repository.read_text(app)
    return None if is_placeholder else app


def _static_files(card: str, repo_id: str) -> dict[str, str]:
    """The card of a Space that runs no code, and the page that it shows."""
    metadata, text = split_card(card)
    metadata = {key: value for key, value in metadata.items() if key not in _GRADIO_KEYS}
    metadata |= {"sdk": scalar("static"), "app_file": scalar(STATIC_PAGE_FILE)}
    template = Path(__file__).with_name("static_page.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, keep_trailing_newline=True).render(
        {key: value_of(metadata, key) for key in ("title", "description")}, repo_id=repo_id
    )
    return {CARD_FILE: join_card(metadata, text), STATIC_PAGE_FILE: page}


def _can_name_a_script(name: str) -> bool:
    taken = {"app", "gradio", *sys.stdlib_module_names, *packages_distributions()}
    return "." not in name and not name.startswith(BUNDLED_PREFIX) and name not in taken


def _is_bundled(file: str) -> bool:
    return file == SPARE_CARD_FILE or (file.startswith(BUNDLED_PREFIX) and file.endswith(".py"))
