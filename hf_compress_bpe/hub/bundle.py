"""Turning a metric's folder into a Space that runs without this package.

`evaluate.load` fetches only the sibling files that the script itself imports. So each module
that the script needs, however indirectly, becomes one flat file, and the script imports them all.
"""

import ast
from pathlib import Path

BUNDLED_PREFIX = "hcb_"

_PACKAGE = Path(__file__).parents[1]
_NAMESPACE = f"{BUNDLED_PREFIX}bundle"
_NAMESPACE_SOURCE = '''\
"""Makes the files beside it a package, so that app.py can import them."""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]
'''


def bundle_metric(folder: Path, repo_id: str) -> dict[str, str]:
    """The files of the Space `repo_id`. Its script is named after it, as `evaluate` requires."""
    name, script_file = folder.name, f"{repo_id.rpartition('/')[2]}.py"
    script, script_needs = _rewrite_imports(_read(folder / f"{name}.py"), ".")
    app, app_needs = _rewrite_imports(_read(folder / "app.py"), f"{_NAMESPACE}.")
    modules = _flatten(script_needs)
    script += "\n\n# evaluate.load fetches only the files that this script imports.\n"
    script += "".join(f"from .{module} import __name__ as _\n" for module in sorted(modules))
    card = _read(folder / "README.md")
    card = card.replace(">>> import hf_compress_bpe as hcb", ">>> import evaluate")
    return {
        script_file: script,
        "app.py": app.replace(f'"{name}.py"', f'"{script_file}"'),
        "README.md": card.replace(f'hcb.load_metric("{name}")', f'evaluate.load("{repo_id}")'),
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
    return BUNDLED_PREFIX + (module.partition(".")[2].replace(".", "_") or "package")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
