"""Publishing a metric as a Space, where `evaluate.load("OWNER/NAME")` finds it.

`evaluate.load` fetches only the sibling files that the script itself imports. So each module
that the script needs, however indirectly, becomes one flat file, and the script imports them all.
"""

import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import jinja2

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.hub.options import PushMetricOptions
from hf_compress_bpe.hub.readme import Metadata, join_card, place_card, scalar, split_card, value_of
from hf_compress_bpe.hub.repository import Repository
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import say
from hf_compress_bpe.scores.options import metric_folder
from hf_compress_bpe.tokenizer.folder import CARD_FILE

SPARE_CARD_FILE = "METRIC_CARD.md"
STATIC_PAGE_FILE = "index.html"

_GRADIO_KEYS = ("sdk_version", "python_version")
_NEW_STATIC_PAGE_TEXT = "Welcome to your static Space!"
_BUNDLED_PREFIX = "hcb_"
_PACKAGE = Path(__file__).parents[1]
_NAMESPACE = f"{_BUNDLED_PREFIX}bundle"
_NAMESPACE_SOURCE = '''\
"""Makes the files beside it a package, so that app.py can import them."""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]
'''


@takes(PushMetricOptions)
def push_metric(options: PushMetricOptions) -> str:
    """Publish a metric as a Space, in one commit, and return the commit's URL.

    People without this package can then load it with `evaluate.load(repo_id)`. A new Space
    runs a Gradio page if the account allows that, and is static otherwise.
    """
    name, repo_id, overwrite = options.name, options.repo_id, options.overwrite
    folder = metric_folder(name)
    repository = Repository(repo_id, options, "space")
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
    if value_of(metadata, "sdk") == "static":
        texts |= _static_files(texts[CARD_FILE], repository.repo_id)
        say("This Space is static; a Gradio one needs a subscription. evaluate.load works alike.")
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
    return "." not in name and not name.startswith(_BUNDLED_PREFIX) and name not in taken


def _is_bundled(file: str) -> bool:
    return file == SPARE_CARD_FILE or (file.startswith(_BUNDLED_PREFIX) and file.endswith(".py"))


def bundle_metric(folder: Path, repo_id: str) -> dict[str, str]:
    """The files of the Space `repo_id`. Its script is named after it, as `evaluate` requires."""
    name, script_file = folder.name, f"{repo_id.rpartition('/')[2]}.py"
    script, script_needs = _rewrite_imports(_read(folder / f"{name}.py"), ".")
    app, app_needs = _rewrite_imports(_read(folder / "app.py"), f"{_NAMESPACE}.")
    modules = _flatten(script_needs)
    script += "\n\n# evaluate.load fetches only the files that this script imports.\n"
    script += "".join(f"from .{module} import __name__ as _\n" for module in sorted(modules))
    card = _read(folder / CARD_FILE)
    card = card.replace(">>> import hf_compress_bpe as hcb", ">>> import evaluate")
    return {
        script_file: script,
        "app.py": app.replace(f'"{name}.py"', f'"{script_file}"'),
        CARD_FILE: card.replace(f'hcb.load_metric("{name}")', f'evaluate.load("{repo_id}")'),
        "requirements.txt": _read(folder / "requirements.txt"),
        f"{_NAMESPACE}.py": _NAMESPACE_SOURCE,
        **{f"{module}.py": source for module, source in (modules | _flatten(app_needs)).items()},
    }


def _flatten(modules: list[str]) -> dict[str, str]:
    """The source of `modules` and of all that they import from this package, by flat name."""
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if _flat_name(module) not in sources:
            path = _PACKAGE.joinpath(*module.split(".")[1:])
            path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            sources[_flat_name(module)], needs = _rewrite_imports(_read(path), ".")
            waiting += needs
    return sources


def _rewrite_imports(source: str, prefix: str) -> tuple[str, list[str]]:
    """Point each `from hf_compress_bpe.x import y` at its flat file, and list those modules."""
    lines, needs = source.split("\n"), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module and _is_ours(node.module):
            row, flat = node.lineno - 1, prefix + _flat_name(node.module)
            lines[row] = lines[row].replace(f"from {node.module} ", f"from {flat} ", 1)
            needs.append(node.module)
        elif isinstance(node, ast.Import) and any(_is_ours(alias.name) for alias in node.names):
            raise ImportError(f"cannot bundle `{ast.unparse(node)}`; use `from MODULE import NAME`")
    return "\n".join(lines), needs


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE.name


def _flat_name(module: str) -> str:
    return _BUNDLED_PREFIX + (module.partition(".")[2].replace(".", "_") or "package")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
