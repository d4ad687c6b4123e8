"""One repository on the Hub: making sure it can be written, reading it, and committing to it."""

import hashlib
import inspect
import io
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import validate_repo_id

from hf_compress_bpe.errors import UsageError, flag_for, option
from hf_compress_bpe.hub.faults import with_retries
from hf_compress_bpe.hub_replies import status_of
from hf_compress_bpe.progress import say
from hf_compress_bpe.tokenizer.folder import Files

T = TypeVar("T")


class Repository:
    """Each method retries passing faults, and turns a lasting one into a UsageError."""

    def __init__(
        self,
        repo_id: str,
        *,
        repo_type: str = "model",
        private: bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        token: str | bool | None = None,
    ) -> None:
        try:
            validate_repo_id(repo_id)
        except HFValidationError as error:
            raise UsageError(
                f"{repo_id!r} cannot name a repository (OWNER/NAME). {error}"
            ) from None
        self.repo_id, self.repo_type = repo_id, repo_type
        self.private, self.revision, self.create_pr = private, revision or None, create_pr
        # Whether `open` made a static Space, because the account may not have a Gradio one.
        self.made_static = False
        self._given_token = token
        self._token = ""
        self._api = HfApi()

    def check(self) -> bool:
        """Find out what would stop `open`, and create nothing. Whether the repository exists."""
        self._log_in()
        account = cache(lambda: self._retrying(self._account))
        if "/" not in self.repo_id and account():
            self.repo_id = f"{account()['name']}/{self.repo_id}"
        if "/" in self.repo_id and self._retrying(lambda: self._info(self.repo_id, self.repo_type)):
            self._require_access(may_create=False)
            return True
        if not _may_create(account(), self.repo_id.partition("/")[0]):
            raise UsageError(
                f"Cannot push to {self.repo_id}: it does not exist, and the token may not write "
                "there (403). Check the owner's name, and use a token with write access."
            )
        if self.revision not in (None, "main") and self._proposes:
            raise self._no_revision()
        return False

    def open(self, *, private_if_new: bool = False) -> None:
        """Create the repository and the branch if they are missing, and prove write access."""
        self._log_in()
        self._retrying(lambda: self._create(private_if_new or self.private))
        self._require_access(may_create=True)

    def is_public(self, repo_id: str, repo_type: str) -> bool:
        """Of any repository. One that the token cannot see may be somebody's private one."""
        if "/" not in repo_id:  # Only a few old public ones, such as gpt2, have no owner.
            return True
        self._log_in()
        info = self._retrying(lambda: self._info(repo_id, repo_type))
        return info is not None and info.private is False

    def file_hashes(self, revision: str | None = None) -> dict[str, str]:
        """By name, at the revision to commit to, or at another. A missing branch has none."""

        def listed() -> dict[str, str]:
            entries = self._api.list_repo_tree(
                self.repo_id,
                recursive=True,
                repo_type=self.repo_type,
                revision=revision or self.revision,
            )
            try:
                files = [entry for entry in entries if isinstance(entry, RepoFile)]
            except RevisionNotFoundError:
                return {}
            return {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}

        return self._retrying(listed)

    def read(self, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as cache:
            path = self._retrying(
                lambda: self._api.hf_hub_download(
                    self.repo_id,
                    name,
                    repo_type=self.repo_type,
                    revision=self.revision,
                    cache_dir=cache,
                )
            )
            return Path(path).read_bytes()

    def read_text(self, name: str) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read(name)), "utf-8-sig", "replace").read()

    def commit(self, files: Files, title: str, *, delete: Collection[str]) -> str:
        """Make one commit and return its URL. Files that are already there make none."""
        digest = hashlib.sha256(
            b"".join(_digest(files[name]) for name in sorted(files))
        ).hexdigest()
        title = f"{title} ({digest[:8]})"
        attempts = 0

        def attempt() -> str:
            nonlocal attempts
            attempts += 1
            # A commit may have gone through although its reply was lost.
            if attempts > 1 and self.create_pr and (url := self._find_pull_request(title)):
                return url
            present = self.file_hashes() if attempts > 1 and delete else delete
            commit = self._api.create_commit(
                self.repo_id,
                [
                    *(CommitOperationAdd(name, content) for name, content in files.items()),
                    *(CommitOperationDelete(name) for name in delete if name in present),
                ],
                commit_message=title,
                repo_type=self.repo_type,
                revision=self.revision,
                create_pr=self.create_pr,
            )
            if commit.pr_url:
                say(f"Opened the pull request {commit.pr_url}")
            return str(commit.commit_url)

        return self._retrying(attempt)

    @contextmanager
    def naming_the_command(
        self, command: str, subject: str, preface: str, **switches: bool
    ) -> Iterator[None]:
        """Add to a failure the command that would finish the job."""
        try:
            yield
        except UsageError as error:
            words = ["hf-compress-bpe", command, subject, self.repo_id]
            if self.private is not None:
                words.append("--private" if self.private else "--no-private")
            words += ["--revision", self.revision] if self.revision else []
            words += ["--create-pr"] if self.create_pr else []
            words += [flag_for(name) for name, is_on in switches.items() if is_on]
            words += ["--token", "YOUR_TOKEN"] if isinstance(self._given_token, str) else []
            raise UsageError(f"{error}\n{preface}\n  {shlex.join(words)}") from None

    @property
    def _proposes(self) -> bool:
        return self.create_pr or (self.revision or "").startswith("refs/")

    def _log_in(self) -> None:
        if constants.HF_HUB_OFFLINE:
            raise UsageError("Cannot push in offline mode. Unset HF_HUB_OFFLINE.")
        self._token = _find_token(self._given_token)
        self._api = HfApi(token=self._token)

    def _retrying(self, action: Callable[[], T]) -> T:
        return with_retries(action, failure=f"Cannot push to {self.repo_id}", secret=self._token)

    def _create(self, private: bool | None) -> None:
        is_space = self.repo_type == "space"
        try:
            self._create_with("gradio" if is_space else None, private, exist_ok=True)
        except HfHubHTTPError as error:
            if not is_space or status_of(error) != HTTPStatus.PAYMENT_REQUIRED:
                raise
            self._create_static_space()

    def _create_static_space(self) -> None:
        try:
            self._create_with("static", self.private, exist_ok=False)
            self.made_static = True
        except HfHubHTTPError as error:
            # The client cannot look up a bare name, so it passes on a 402 even if the Space exists.
            if status_of(error) != HTTPStatus.CONFLICT:
                raise
            self._create_with("static", self.private, exist_ok=True)

    def _create_with(self, space_sdk: str | None, private: bool | None, *, exist_ok: bool) -> None:
        # A bare name is given its owner here, and by no later call.
        self.repo_id = self._api.create_repo(
            self.repo_id,
            repo_type=self.repo_type,
            private=private,
            exist_ok=exist_ok,
            space_sdk=space_sdk,
        ).repo_id

    def _account(self) -> dict[str, Any]:
        try:
            return self._api.whoami()
        except HfHubHTTPError as error:
            # A self-hosted Hub may lack this route, and the Hub allows few calls to it.
            if status_of(error) not in (404, 429):
                raise
        return {}

    def _info(self, repo_id: str, repo_type: str) -> Any:
        try:
            return self._api.repo_info(repo_id, repo_type=repo_type)
        except HfHubHTTPError as error:
            if status_of(error) != 404:
                raise
        return None

    def _require_access(self, *, may_create: bool) -> None:
        if self.private and self.is_public(self.repo_id, self.repo_type):
            raise UsageError(
                f"{self.repo_id} exists and is public, so nothing was uploaded. Make it private "
                f"in its settings on the Hub, choose another name, or leave out "
                f"{option('private')}."
            )
        self._retrying(lambda: self._prove_write_access(may_create))

    def _prove_write_access(self, may_create: bool) -> None:
        """`create_repo` succeeds for any repository that the token can read."""
        # The author of a pull request may write to it, though not to the repository.
        if not self._proposes and "write" in inspect.signature(HfApi.auth_check).parameters:
            try:
                self._api.auth_check(self.repo_id, repo_type=self.repo_type, write=True)
            except HfHubHTTPError as error:
                if status_of(error) != 404:  # A self-hosted Hub may lack this route.
                    raise
        revision = self.revision and self._existing_revision(self.revision, may_create)
        # The first step of every commit. For a small text file it only asks, and sends nothing.
        self._api.preupload_lfs_files(
            self.repo_id,
            [CommitOperationAdd("README.md", b"\n")],
            repo_type=self.repo_type,
            revision=revision,
            create_pr=self.create_pr,
        )

    def _existing_revision(self, branch: str, may_create: bool) -> str | None:
        try:
            self._api.repo_info(self.repo_id, repo_type=self.repo_type, revision=branch)
        except RevisionNotFoundError:
            if self._proposes:
                raise self._no_revision() from None
            if not may_create:
                return None
            self._api.create_branch(
                self.repo_id, branch=branch, repo_type=self.repo_type, exist_ok=True
            )
        return branch

    def _no_revision(self) -> UsageError:
        return UsageError(
            f"{self.repo_id} has no revision {self.revision!r}. Name one that exists."
        )

    def _find_pull_request(self, title: str) -> str | None:
        for request in self._api.get_repo_discussions(
            self.repo_id,
            repo_type=self.repo_type,
            discussion_type="pull_request",
            discussion_status="open",
        ):
            if request.title == title:
                say(f"Opened the pull request {request.url}")
                head = self._api.repo_info(
                    self.repo_id, repo_type=self.repo_type, revision=request.git_reference
                )
                return f"{request.url.rpartition('/discussions/')[0]}/commit/{head.sha}"
        return None


def has_hash(path: Path, listed: str) -> bool:
    """The Hub lists SHA-256 for a large file, and git's hash for a small one."""
    is_large = len(listed) == 2 * hashlib.sha256().digest_size
    start = hashlib.sha256() if is_large else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest() == listed


def _may_create(account: dict[str, Any], owner: str) -> bool:
    """As far as the account tells. The Hub decides on a fine-grained token when it is used."""
    role = account.get("auth", {}).get("accessToken", {}).get("role")
    if role != "write":
        return role != "read"
    return owner.lower() in (each["name"].lower() for each in (account, *account.get("orgs", ())))


def _digest(content: bytes | Path) -> bytes:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        return hashlib.file_digest(file, "sha256").digest()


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
