"""Writing results so that a full disk, a kill or a second run never damages an earlier one.

A file is written under another name, and renamed. A folder cannot be: it may hold other people's
files, be a mount point, or be a shell's current folder. So its new files wait in a hidden folder,
and while they move in, a notice takes the place of `tokenizer.json`. No library can load that, and
`finish_save` goes on from it.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.tokenizer.folder import (
    MODEL_CONFIG_FILE,
    TEMPLATE_FOLDER,
    TOKENIZER_FILE,
    Files,
    holds_model,
    model_files_in,
    tokenizer_file_names,
)

_STAGE = ".hcb-staged"
_LOCK = ".hcb-staged.lock"
_NOTICE_FILE = "notice"
# A killed save is known by these words, so a later release must know them too.
_NOTICE = (
    f"A save was cut short, and the rest of its files are in {_STAGE}. To finish it, give this\n"
    "folder to any command, as in `hf-compress-bpe show FOLDER text`. The new files are:\n\n"
).encode()


def how_to_replace() -> str:
    return f"Choose another path, or pass {option('overwrite', True)} to replace it."


def output_path(given: Any, keyword: str = "output") -> Path:
    """Where a user wants a result. `Path` alone would read "" as the current folder."""
    try:
        path = Path(given).expanduser()
        if given != "" and b"\0" not in os.fsencode(path):
            return path
    except (TypeError, UnicodeEncodeError):
        pass
    except RuntimeError:
        raise UsageError(f"Cannot find the home folder in {given}. Give the full path.") from None
    raise UsageError(f"{option(keyword)} must be a path, such as 'out' or '.'; got {given!r}.")


def files_of(tokenizer: Any) -> set[Path]:
    """The real paths that a tokenizer given as a file or folder may be loaded from."""
    if not isinstance(tokenizer, str | os.PathLike):
        return set()
    path = Path(os.path.expanduser(tokenizer))  # noqa: PTH111 (Path.expanduser raises on "~typo")
    return {_real(path / name) for name in ("", *tokenizer_file_names(path))}


def check_output(folder: Path, *, overwrite: bool, with_model: bool = False) -> None:
    """Refuse now, before any work, a folder that a new result could not or should not go to."""
    with explaining_write_errors(folder):
        finish_save(folder)
        if not with_model and holds_model(folder):
            raise UsageError(
                f"{folder} holds a model, which a new tokenizer would not fit. Choose another "
                "path. To give a model more tokens, use adapt."
            )
    check_folder(folder, overwrite=overwrite, with_model=with_model)


def check_folder(folder: Path, *, overwrite: bool, with_model: bool = False) -> None:
    """Refuse a folder that `write_folder` would refuse."""
    with explaining_write_errors(folder):
        finish_save(folder)
        _check_writable(folder)
        _refuse_what_is_there(folder, overwrite, with_model)


def check_output_file(path: Path, *, overwrite: bool) -> None:
    """Refuse now, before any work, a path that `atomic_file` could not or should not write."""
    with explaining_write_errors(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise UsageError(f"{path} is {kind}. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise UsageError(f"{path} already exists. {how_to_replace()}")
        _check_writable(_real(path).parent, path.name)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` in one step if the block succeeds."""
    check_output_file(path, overwrite=True)
    target = _real(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(target)
    try:
        yield temporary
        with explaining_write_errors(path):
            sync_file(temporary)
            temporary.replace(target)
        _sync_folder(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary, explaining_write_errors(path):
        temporary.write_text(text, encoding="utf-8")


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """On the disk of `folder`, so that `write_folder` can take files from it without a copy."""
    target = _real(folder)
    scratch = _temporary_beside(target / "scratch" if target.is_dir() else target)
    try:
        with explaining_write_errors(folder):
            scratch.mkdir(parents=True)
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_folder(folder: Path, files: Files, *, overwrite: bool) -> None:
    """Put `files` in place of the folder's tokenizer, all or none. Its other files stay.

    If `files` hold a model, they take the place of the folder's model too. Those that are given as
    paths are moved, so they belong in a `scratch_folder`.
    """
    stage = folder / _STAGE
    with explaining_write_errors(folder), _locked(folder / _LOCK):
        _settle(folder)
        _refuse_what_is_there(folder, overwrite, MODEL_CONFIG_FILE in files)
        for inner in {(folder / name).parent for name in files} - {folder}:
            if inner.is_symlink() or inner.is_file():
                raise UsageError(f"{inner} is not a plain folder. Move it, or choose another path.")
        try:
            _write_files(stage, {_NOTICE_FILE: _NOTICE + "\n".join(files).encode(), **files})
            # Up to here the old result is whole, and from here on the new one can be completed.
            (stage / _NOTICE_FILE).replace(folder / TOKENIZER_FILE)
            _settle(folder)
        except BaseException:
            _settle(folder)
            raise


def finish_save(folder: Path) -> None:
    """Complete a save that was cut short, or wait for one that is under way."""
    with explaining_write_errors(folder):
        if _unfinished_files(folder):
            with _locked(folder / _LOCK):
                _settle(folder)


@contextmanager
def working_on(path: Path) -> Iterator[None]:
    """Claim a file for a whole run."""
    taken = f"Another run is writing to {path.parent}. Choose another path."
    with _locked(path.with_name(f".{path.name}.lock"), if_taken=taken):
        yield


@contextmanager
def explaining_write_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write to {path}: {error.strerror or error}. Fix that, or choose another path."
        ) from error


def _refuse_what_is_there(folder: Path, overwrite: bool, with_model: bool) -> None:
    if taken := [name for name in tokenizer_file_names(folder) if (folder / name).is_dir()]:
        raise UsageError(f"{folder / taken[0]} is a folder. Move it, or choose another path.")
    if (folder / TEMPLATE_FOLDER).is_symlink():
        raise UsageError(
            f"{folder / TEMPLATE_FOLDER} is a link, whose chat templates would hide the new "
            "tokenizer's. Remove the link, or choose another path."
        )
    if not overwrite and (found := _replaced_files(folder, with_model)):
        kind = "model" if found[0] in model_files_in(folder) else "tokenizer"
        raise UsageError(f"{folder} already holds a {kind} ({found[0]}). {how_to_replace()}")


def _replaced_files(folder: Path, with_model: bool) -> list[str]:
    names = [*(model_files_in(folder) if with_model else ()), *tokenizer_file_names(folder)]
    return [name for name in names if (folder / name).exists()]


def _write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.move(content, folder / name)
        else:
            (folder / name).write_bytes(content)
        sync_file(folder / name)
    for changed in (*filter(Path.is_dir, folder.iterdir()), folder, *folder.parents[:2]):
        _sync_folder(changed)


def _unfinished_files(folder: Path) -> list[str]:
    """Those that the notice lists. There are none once anything else has replaced the notice."""
    stage = folder / _STAGE
    # A save leaves no links. In a stranger's folder, they could lead the moves anywhere.
    inner = {TEMPLATE_FOLDER, *(path.name for path in stage.glob("*") if path.is_dir())}
    places = (stage, *(parent / name for parent in (stage, folder) for name in inner))
    if any(map(Path.is_symlink, places)):
        return []
    with suppress(FileNotFoundError):
        if (stage / TOKENIZER_FILE).exists() and not (stage / _NOTICE_FILE).exists():
            content = (folder / TOKENIZER_FILE).read_bytes()
            if content.startswith(_NOTICE):
                return content.removeprefix(_NOTICE).decode().splitlines()
    return []


def _settle(folder: Path) -> None:
    """Complete a save that has left its notice, and drop what is staged. This can be repeated."""
    stage = folder / _STAGE
    if names := _unfinished_files(folder):
        staged = [*stage.glob("*"), *stage.glob("*/*")]
        waiting = [file.relative_to(stage).as_posix() for file in staged if file.is_file()]
        arrived = set(names).difference(waiting)
        _sync_folder(folder)
        # All the old files go first, so that not even a model's shards can be mixed.
        # The list of modules goes last, since they are found by it.
        replaced = _replaced_files(folder, MODEL_CONFIG_FILE in names)
        for name in sorted(replaced, key=lambda name: "/" not in name):
            if name not in (*arrived, TOKENIZER_FILE):
                (folder / name).unlink()
        for inner in {folder / TEMPLATE_FOLDER, *((folder / n).parent for n in replaced)} - {
            folder
        }:
            with suppress(OSError):  # it is missing, or still holds something
                inner.rmdir()
        for name in sorted(waiting, key=lambda name: name == TOKENIZER_FILE):
            (folder / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(folder / name)
            _sync_folder((folder / name).parent)
    if stage.exists():
        shutil.rmtree(stage)


@contextmanager
def _locked(path: Path, *, if_taken: str | None = None) -> Iterator[None]:
    """Wait for the lock file, or with `if_taken`, refuse with that message.

    A folder that is made for it goes again if it is left empty.
    """
    from filelock import FileLock, Timeout

    folder = _real(path.parent)
    is_new = not folder.exists()
    try:
        with FileLock(folder / path.name, blocking=if_taken is None):
            try:
                yield
            finally:
                # Safe while held: a waiter that locked the removed file notices and starts again.
                with suppress(OSError):
                    (folder / path.name).unlink()
    except Timeout:
        raise UsageError(if_taken) from None
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def sync_file(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _check_writable(folder: Path, *file_names: str) -> None:
    folder = _real(folder)
    nearest = next(path for path in (folder, *folder.parents) if _is_present(path))
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file, not a folder. Choose another path.")
    for name in (*folder.relative_to(nearest).parts, *file_names):
        _is_present(nearest / name)
    # Permission bits say nothing of quotas, read-only mounts or full disks, so try it. Not with
    # `tempfile`, which on Windows answers a denial by trying other names, billions of times.
    probe = _temporary_beside(nearest / "probe")
    try:
        probe.write_bytes(b"?")
    finally:
        with suppress(OSError):
            probe.unlink()


def _is_present(path: Path) -> bool:
    """Unlike `Path.exists`, raises for a name that is too long or a loop of links."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _temporary_beside(path: Path) -> Path:
    # The end of the name is kept for writers that choose a format by suffix.
    return path.with_name(f".saving-{secrets.token_hex(4)}-{path.name[-40:]}")
