"""Writing results so that a full disk, a kill or a second run never damages an earlier one."""

import os
import secrets
import shutil
import tempfile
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
    named_templates_in,
    tokenizer_file_names,
)

_STAGE = ".hcb-saving"
_LOCK = ".hcb-saving.lock"
_PROBE = "probe"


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


def check_output(folder: Path, *, overwrite: bool, with_model: bool = False) -> None:
    """Refuse now, before any work, a folder that a new result could not or should not go to."""
    with explaining_write_errors(folder):
        if not with_model and holds_model(folder):
            raise UsageError(
                f"{folder} holds a model, which a new tokenizer would not fit. Choose another "
                "path. To give a model more tokens, use adapt."
            )
    check_folder(folder, overwrite=overwrite, with_model=with_model)


def check_folder(folder: Path, *, overwrite: bool, with_model: bool = False) -> None:
    """Refuse a folder that `write_folder` would refuse."""
    with explaining_write_errors(folder):
        _check_writable(folder)
        if taken := [name for name in tokenizer_file_names(folder) if (folder / name).is_dir()]:
            raise UsageError(f"{folder / taken[0]} is a folder. Move it, or choose another path.")
        if (folder / TEMPLATE_FOLDER).is_symlink() and named_templates_in(folder):
            raise UsageError(
                f"{folder / TEMPLATE_FOLDER} links to chat templates that would hide the new "
                "tokenizer's. Remove the link, or choose another path."
            )
        if with_model and not overwrite and (found := list(model_files_in(folder))):
            raise UsageError(f"{folder} already holds a model ({found[0]}). {how_to_replace()}")
        if not overwrite and (found := _tokenizer_files_in(folder)):
            raise UsageError(f"{folder} already holds a tokenizer ({found[0]}). {how_to_replace()}")


def check_output_file(path: Path, *, overwrite: bool) -> None:
    """Refuse now, before any work, a path that `atomic_file` could not or should not write."""
    with explaining_write_errors(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise UsageError(f"{path} is {kind}. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise UsageError(f"{path} already exists. {how_to_replace()}")
        _check_writable(_real(path).parent, path.name)


def files_of(tokenizer: Any) -> set[Path]:
    """The real paths that a tokenizer given as a file or folder may be loaded from."""
    if not isinstance(tokenizer, str | os.PathLike):
        return set()
    path = Path(os.path.expanduser(tokenizer))  # noqa: PTH111 (Path.expanduser raises on "~typo")
    return {_real(path / name) for name in ("", *tokenizer_file_names(path))}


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
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
        _sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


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


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_folder(folder: Path, files: Files, *, overwrite: bool) -> None:
    """Put `files` in place of the folder's tokenizer, all or none. Its other files stay.

    If `files` hold a model, they take the place of the folder's model too.

    Call `check_folder` first. A tokenizer that is in the way after that is from a run that won a
    race, so `files` are saved beside it rather than lost.
    """
    check_folder(folder, overwrite=True)
    target = _real(folder)
    with explaining_write_errors(folder):
        if not target.exists() and _create(target, files):
            return
        with locked(target / _LOCK):
            _settle(target)
            if overwrite or not _replaced_by(files, target):
                _replace_inside(target, files)
                return
        kept = _keep_elsewhere(target, files)
    raise UsageError(
        f"{folder} already holds a tokenizer, so this one was saved to {kept} instead. "
        f"Pass {option('overwrite', True)} to replace a tokenizer."
    )


def _create(folder: Path, files: Files) -> bool:
    """Make a new folder with one rename. False if another run made it first."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    stage = _temporary_beside(folder)
    try:
        _write_files(stage, files)
        stage.rename(folder)
    except OSError:
        if folder.is_dir():
            return False
        raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)
    _sync(folder.parent)
    return True


def _replace_inside(folder: Path, files: Files) -> None:
    """Change several files of a folder in one step.

    Each name first becomes a link to `current/NAME`, where `current` links to copies of the old
    files. One rename points `current` at the new files, and the links become files again.
    A reader finds one whole tokenizer wherever this stops. Swapping the folder itself would
    strand programs that are working in it, and fails on a mount point.
    """
    stage = folder / _STAGE
    # Last, so that `tokenizer.json` only appears once the rest is there.
    names = sorted({*files, *_replaced_by(files, folder)}, key=lambda name: name == TOKENIZER_FILE)
    existing = [name for name in names if (folder / name).exists()]
    try:
        stage.mkdir()
        _write_files(stage / "new", files)
        _write_files(stage / "old", {name: _real(folder / name) for name in existing})
        if _link(stage / "current", "old", stage):
            for name in names:
                up = "../" * name.count("/")
                if not _link(folder / name, f"{up}{_STAGE}/current/{name}", stage):
                    raise OSError(f"cannot make a link for {name}")
            for changed in (stage, folder, folder / TEMPLATE_FOLDER):
                _sync(changed)
            (stage / "next").symlink_to("new")
            (stage / "next").replace(stage / "current")
            _sync(stage)
        else:
            _replace_without_links(folder, names)
        _settle(folder)
    except BaseException:
        _settle(folder)
        raise


def _replace_without_links(folder: Path, names: list[str]) -> None:
    """Clear the way for `_settle`. A kill leaves no `tokenizer.json` until the next save."""
    stage = folder / _STAGE
    (stage / "unfinished").touch()
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
    (stage / "unfinished").rename(stage / "emptied")


def _settle(folder: Path) -> None:
    """Finish or undo a save, this run's or a killed one's, leaving plain files."""
    for probe in folder.glob(f".saving-*-{_PROBE}"):
        with suppress(OSError):
            probe.unlink()
    stage = folder / _STAGE
    if not stage.exists():
        return
    for marker, version in (("unfinished", "old"), ("emptied", "new")):
        if (stage / marker).exists():
            files = [file for file in (stage / version).rglob("*") if file.is_file()]
            for file in sorted(files, key=lambda file: file.name == TOKENIZER_FILE):
                file.replace(folder / file.relative_to(stage / version))
            (stage / marker).unlink()
    for entry in [*folder.iterdir(), *(folder / name for name in named_templates_in(folder))]:
        if entry.is_symlink() and _STAGE in entry.readlink().parts[:2]:
            if entry.exists():
                (entry.parent / entry.readlink()).replace(entry)
            else:
                entry.unlink()
    _sync(folder / TEMPLATE_FOLDER)
    with suppress(OSError):  # it is missing, or still holds something
        (folder / TEMPLATE_FOLDER).rmdir()
    _sync(folder)
    shutil.rmtree(stage)


def _link(path: Path, target: str, stage: Path) -> bool:
    """Make `path` a link in one step. False where links cannot be made or renamed over."""
    if os.name == "nt":
        return False
    try:
        (stage / "link").symlink_to(target)
    except OSError:
        return False
    (stage / "link").replace(path)
    return True


def _keep_elsewhere(folder: Path, files: Files) -> Path:
    name = f"{folder.name[:40]}-{secrets.token_hex(4)}"
    kept = folder.parent / name
    try:
        _create(kept, files)
    except OSError:
        kept = Path(tempfile.gettempdir(), name)
        _create(kept, files)
    return kept


def _write_files(folder: Path, files: Files) -> None:
    folder.mkdir()
    for name, content in files.items():
        if "/" in name:
            (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, Path):
            _link_or_copy(content, folder / name)
            continue
        with (folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    _sync(folder / TEMPLATE_FOLDER)
    _sync(folder)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
    _sync(target)


def _sync(path: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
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
    probe = _temporary_beside(nearest / _PROBE)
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


def _tokenizer_files_in(folder: Path) -> list[str]:
    return [name for name in tokenizer_file_names(folder) if (folder / name).exists()]


def _replaced_by(files: Files, folder: Path) -> list[str]:
    model = model_files_in(folder) if MODEL_CONFIG_FILE in files else ()
    return [*_tokenizer_files_in(folder), *model]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _temporary_beside(path: Path) -> Path:
    # The end of the name is kept for writers that choose a format by suffix.
    return path.with_name(f".saving-{secrets.token_hex(4)}-{path.name[-40:]}")


@contextmanager
def explaining_write_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write to {path}: {error.strerror or error}. Fix that, or choose another path."
        ) from error


@contextmanager
def locked(path: Path, *, if_taken: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`. Wait for it, or with `if_taken`, refuse with that message."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0 if if_taken else -1)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(if_taken) from None
    try:
        yield
    finally:
        # Safe while held: a waiter that locked the removed file notices and starts again.
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def working_on(path: Path) -> Iterator[None]:
    """Claim a file for a whole run. A folder made for it goes again if the run leaves it empty."""
    folder = path.parent
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    taken = f"Another run is writing to {folder}. Choose another path."
    try:
        with locked(folder / f".{path.name}.lock", if_taken=taken):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
