"""Text that every Python install has."""

import sysconfig
from pathlib import Path

from hf_compress_bpe.errors import UsageError

# Third-party code, tests and generated tables differ between installs or are not real prose.
_LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "encodings"}


def standard_library_texts() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    folders = [path for path in library.iterdir() if path.is_dir() and path.name not in _LEFT_OUT]
    files = [*library.glob("*.py"), *(file for folder in folders for file in folder.glob("*.py"))]
    if not files:
        raise UsageError(f"{library} holds no Python source. Run train on text of your own.")
    return [file.read_text(encoding="utf-8", errors="replace") for file in sorted(files)]
