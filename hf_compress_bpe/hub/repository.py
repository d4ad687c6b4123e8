"""One repository on the Hub: making sure it can be written, reading it, and committing to it."""

import hashlib
import inspect
import io
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id

from hf_compress_bpe.errors import UsageError, option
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

    def open(self) -> None:
        """Create the repository and the branch if they are missing, and prove write access."""
        if constants.HF_HUB_OFFLINE:
            raise UsageError("Cannot push in offline mode. Unset HF_HUB_OFFLINE.")
        self._token = _find_token(self._given_token)
        self._api = HfApi(token=self._token)
        self._retrying(self._create)
        if self.private and not self._retrying(self._is_private):
            raise UsageError(
                f"{self.repo_id} exists and is public, so nothing was uploaded. Make it private "
                f"in its settings on the Hub, choose another name, or leave out "
                f"{option('private')}."
            )
        self._retrying(self._prove_write_access)

    def refuse_to_replace_base(self, base: str | None) -> None:
        """`base` is a model's name, as `OWNER/NAME@REVISION`. Call `open` first."""
        name, _, revision = (base or "").partition("@")
        is_same_branch = (revision or "main") == (self.revision or "main")
        if name.lower() == self.repo_id.lower() and is_same_branch and not self.create_pr:
            raise UsageError(
                f"{self.repo_id} holds the base model, which this would replace. Choose another "
                f"repository or {option('revision')}, or pass {option('create_pr', True)}."
            )

    def file_names(self) -> list[str]:
        return self._retrying(
            lambda: self._api.list_repo_files(
                self.repo_id, repo_type=self.repo_type, revision=self.revision
            )
        )

    def read_text(self, name: str) -> str:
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
            return Path(path).read_text(encoding="utf-8-sig", errors="replace")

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
            present = self.file_names() if attempts > 1 and delete else delete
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
    def naming_the_command(self, command: str, subject: str, preface: str) -> Iterator[None]:
        """Add to a failure the command that would finish the job."""
        try:
            yield
        except UsageError as error:
            words = ["hf-compress-bpe", command, subject, self.repo_id]
            words += ["--private"] if self.private else []
            words += ["--revision", self.revision] if self.revision else []
            words += ["--create-pr"] if self.create_pr else []
            words += ["--token", "YOUR_TOKEN"] if isinstance(self._given_token, str) else []
            raise UsageError(f"{error}\n{preface}\n  {shlex.join(words)}") from None

    def _retrying(self, action: Callable[[], T]) -> T:
        return with_retries(action, failure=f"Cannot push to {self.repo_id}", secret=self._token)

    def _create(self) -> None:
        is_space = self.repo_type == "space"
        try:
            self._create_with("gradio" if is_space else None, exist_ok=True)
        except HfHubHTTPError as error:
            if not is_space or status_of(error) != HTTPStatus.PAYMENT_REQUIRED:
                raise
            self._create_static_space()

    def _create_static_space(self) -> None:
        try:
            self._create_with("static", exist_ok=False)
            self.made_static = True
        except HfHubHTTPError as error:
            # The client cannot look up a bare name, so it passes on a 402 even if the Space exists.
            if status_of(error) != HTTPStatus.CONFLICT:
                raise
            self._create_with("static", exist_ok=True)

    def _create_with(self, space_sdk: str | None, *, exist_ok: bool) -> None:
        # A bare name is given its owner here, and by no later call.
        self.repo_id = self._api.create_repo(
            self.repo_id,
            repo_type=self.repo_type,
            private=self.private,
            exist_ok=exist_ok,
            space_sdk=space_sdk,
        ).repo_id

    def _is_private(self) -> bool:
        return self._api.repo_info(self.repo_id, repo_type=self.repo_type).private is not False

    def _prove_write_access(self) -> None:
        """`create_repo` succeeds for any repository that the token can read."""
        # The author of a pull request may write to it, though not to the repository.
        proposes = self.create_pr or (self.revision or "").startswith("refs/pr/")
        if not proposes and "write" in inspect.signature(HfApi.auth_check).parameters:
            try:
                self._api.auth_check(self.repo_id, repo_type=self.repo_type, write=True)
            except HfHubHTTPError as error:
                if status_of(error) != 404:  # A self-hosted Hub may lack this route.
                    raise
        if self.revision:
            self._ensure_branch(self.revision)
        # The first step of every commit. For a small text file it only asks, and sends nothing.
        self._api.preupload_lfs_files(
            self.repo_id,
            [CommitOperationAdd("README.md", b"\n")],
            repo_type=self.repo_type,
            revision=self.revision,
            create_pr=self.create_pr,
        )

    def _ensure_branch(self, branch: str) -> None:
        try:
            self._api.repo_info(self.repo_id, repo_type=self.repo_type, revision=branch)
        except RevisionNotFoundError:
            if self.create_pr or branch.startswith("refs/"):
                raise UsageError(
                    f"{self.repo_id} has no revision {branch!r}. Name one that exists."
                ) from None
            self._api.create_branch(
                self.repo_id, branch=branch, repo_type=self.repo_type, exist_ok=True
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
