"""One repository on the Hub: making sure it can be written, reading it, and committing to it."""

import hashlib
import io
import shlex
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, get_token
from huggingface_hub.errors import HFValidationError, RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile, RepoUrl
from huggingface_hub.utils import (
    build_hf_headers,
    get_session,
    hf_raise_for_status,
    validate_repo_id,
)

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, flag_for, option, rate_limit, status_of
from hf_compress_bpe.hub.options import RepositoryOptions
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import CARD_FILE, Files


class Repository:
    """Each method turns the client's errors into a UsageError that does not show the token."""

    def __init__(self, repo_id: str, options: RepositoryOptions, repo_type: str = "model") -> None:
        try:
            validate_repo_id(repo_id)
        except HFValidationError as error:
            raise UsageError(
                f"{repo_id!r} cannot name a repository (OWNER/NAME). {error}"
            ) from None
        self.repo_id, self.repo_type, self.options = repo_id, repo_type, options
        self.revision, self.create_pr = options.revision or None, options.create_pr
        self._proposes = self.create_pr or (self.revision or "").startswith("refs/")

    def check(self) -> bool:
        """Find out what would stop `open`, and create nothing. Whether the repository exists."""
        with self._asking() as api:
            account = {}
            # A self-hosted Hub may lack this route, and the Hub allows few calls to it.
            with _ignoring(HTTPStatus.NOT_FOUND, HTTPStatus.TOO_MANY_REQUESTS):
                account = api.whoami()
            if "/" not in self.repo_id and account:
                self.repo_id = f"{account['name']}/{self.repo_id}"
            if "/" in self.repo_id and api.repo_exists(self.repo_id, repo_type=self.repo_type):
                self._require_access(api, may_create=False)
                return True
        if not _may_create(account, self.repo_id.partition("/")[0]):
            raise UsageError(
                f"Cannot push to {self.repo_id}: it does not exist, and the token may not write "
                "there (403). Check the owner's name, and use a token with write access."
            )
        if self.revision not in (None, "main") and self._proposes:
            raise self._no_revision()
        return False

    def open(self, *, private_if_new: bool = False) -> None:
        """Create the repository and the branch if they are missing, and prove write access."""
        private = private_if_new or self.options.private
        with self._asking() as api:
            if self.repo_type != "space":
                url = api.create_repo(self.repo_id, private=private, exist_ok=True)
            else:
                url = _create_space(api, self.repo_id, private)
            # A bare name is given its owner here, and by no later call.
            self.repo_id = url.repo_id
            self._require_access(api, may_create=True)

    def is_public(self, repo_id: str, repo_type: str) -> bool:
        """Of any repository. One that the token cannot see may be somebody's private one."""
        if "/" not in repo_id:  # Only a few old public ones, such as gpt2, have no owner.
            return True
        with self._asking() as api, _ignoring(HTTPStatus.NOT_FOUND):
            return api.repo_info(repo_id, repo_type=repo_type).private is False
        return False

    def file_hashes(self, revision: str | None = None) -> dict[str, str]:
        """By name, at the revision to commit to, or at another. A missing branch has none."""
        revision = revision or self.revision
        with self._asking() as api, suppress(RevisionNotFoundError):
            entries = api.list_repo_tree(
                self.repo_id, recursive=True, repo_type=self.repo_type, revision=revision
            )
            files = [entry for entry in entries if isinstance(entry, RepoFile)]
            return {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}
        return {}

    def read(self, name: str) -> bytes:
        with self._asking() as api, tempfile.TemporaryDirectory() as cache:
            path = api.hf_hub_download(
                self.repo_id,
                name,
                repo_type=self.repo_type,
                revision=self.revision,
                cache_dir=cache,
            )
            return Path(path).read_bytes()

    def read_text(self, name: str) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read(name)), "utf-8-sig", "replace").read()

    def commit(self, files: Files, title: str, *, delete: Collection[str]) -> str:
        """Make one commit and return its URL. Files that are already there make none."""
        with self._asking() as api:
            added = [CommitOperationAdd(name, content) for name, content in files.items()]
            commit = api.create_commit(
                self.repo_id,
                [*added, *map(CommitOperationDelete, delete)],
                commit_message=title,
                repo_type=self.repo_type,
                revision=self.revision,
                create_pr=self.create_pr,
            )
        if commit.pr_url:
            say(f"Opened the pull request {commit.pr_url}")
        return str(commit.commit_url)

    @contextmanager
    def naming_the_command(
        self, command: str, subject: str, preface: str, **switches: bool
    ) -> Iterator[None]:
        """Add to a failure the command that would finish the job."""
        try:
            yield
        except UsageError as error:
            words = ["hf-compress-bpe", command, subject, self.repo_id]
            if self.options.private is not None:
                words.append("--private" if self.options.private else "--no-private")
            words += ["--revision", self.revision] if self.revision else []
            words += ["--create-pr"] if self.create_pr else []
            words += [flag_for(name) for name, is_on in switches.items() if is_on]
            words += ["--token", "YOUR_TOKEN"] if isinstance(self.options.token, str) else []
            raise UsageError(f"{error}\n{preface}\n  {shlex.join(words)}") from None

    @contextmanager
    def _asking(self) -> Iterator[HfApi]:
        if constants.HF_HUB_OFFLINE:
            raise UsageError("Cannot push in offline mode. Unset HF_HUB_OFFLINE.")
        token = _find_token(self.options.token)
        try:
            yield HfApi(token=token)
        except UsageError:
            raise
        except Exception as error:
            reason = _explain(error).replace(token, "***")
            # Not chained: the client's error holds the request, and so the token.
            raise UsageError(f"Cannot push to {self.repo_id}: {reason}") from None

    def _require_access(self, api: HfApi, *, may_create: bool) -> None:
        """`create_repo` succeeds for any repository that the token can read."""
        if self.options.private and self.is_public(self.repo_id, self.repo_type):
            raise UsageError(
                f"{self.repo_id} exists and is public, so nothing was uploaded. Make it private "
                f"in its settings on the Hub, choose another name, or leave out "
                f"{option('private')}."
            )
        # The author of a pull request may write to it, though not to the repository.
        if not self._proposes:
            # This is `auth_check(write=True)`, which the client of transformers 4 lacks.
            route = f"{api.endpoint}/api/{self.repo_type}s/{self.repo_id}/auth-check/write"
            with _ignoring(HTTPStatus.NOT_FOUND):  # A self-hosted Hub may lack it.
                headers = build_hf_headers(token=api.token)
                hf_raise_for_status(get_session().get(route, headers=headers))
        branch = self.revision
        if branch and not api.revision_exists(self.repo_id, branch, repo_type=self.repo_type):
            if self._proposes:
                raise self._no_revision()
            if may_create:
                api.create_branch(
                    self.repo_id, branch=branch, repo_type=self.repo_type, exist_ok=True
                )
            else:
                branch = None
        # The first step of every commit. For a small text file it only asks, and sends nothing.
        api.preupload_lfs_files(
            self.repo_id,
            [CommitOperationAdd(CARD_FILE, b"\n")],
            repo_type=self.repo_type,
            revision=branch,
            create_pr=self.create_pr,
        )

    def _no_revision(self) -> UsageError:
        return UsageError(
            f"{self.repo_id} has no revision {self.revision!r}. Name one that exists."
        )


def has_hash(path: Path, listed: str) -> bool:
    """The Hub lists SHA-256 for a large file, and git's hash for a small one."""
    is_large = len(listed) == 2 * hashlib.sha256().digest_size
    start = hashlib.sha256() if is_large else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest() == listed


def _create_space(api: HfApi, repo_id: str, private: bool | None) -> RepoUrl:
    create = partial(api.create_repo, repo_id, repo_type="space", private=private, exist_ok=True)
    with _ignoring(HTTPStatus.PAYMENT_REQUIRED):  # Only a static Space is free.
        return create(space_sdk="gradio")
    return create(space_sdk="static")


@contextmanager
def _ignoring(*statuses: HTTPStatus) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if status_of(error) not in statuses:
            raise


def _explain(error: Exception) -> str:
    """The client's words, and which of our options may help."""
    if limit := rate_limit(error):
        return limit
    said = printable(" ".join(str(error).split()))
    if (status := status_of(error)) is None:
        return f"{said} ({type(error).__name__})"
    advice = {
        401: "the Hub did not accept the token (401). Run `hf auth login`, or give a valid token "
        f"in HF_TOKEN or as {option('token')}; both take precedence over the login.\n",
        403: "the token may not write there (403). Check the owner's name and use a token with "
        "write access, or propose the change to an existing repository with "
        f"{option('create_pr', True)}. Only its author and the repository's writers can add to "
        "a pull request.\n",
    }
    return advice.get(status, "") + said


def _may_create(account: dict[str, Any], owner: str) -> bool:
    """As far as the account tells. The Hub decides on a fine-grained token when it is used."""
    role = account.get("auth", {}).get("accessToken", {}).get("role")
    if role != "write":
        return role != "read"
    return owner.lower() in (each["name"].lower() for each in (account, *account.get("orgs", ())))


def _find_token(given: str | bool | None) -> str:
    token = get_token() if given is None or given is True else given
    if not isinstance(token, str) or not token.strip():
        raise UsageError(
            "Pushing needs a Hugging Face token with write access. "
            f"Run `hf auth login`, set HF_TOKEN, or pass {option('token')}."
        )
    token = token.strip()
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise UsageError("The token holds a space or an unusual character. Copy it again.")
    return token
