"""A stand-in for the Hub on loopback, with just enough of its API for the real clients."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

WRITE_TOKEN, READ_TOKEN, STRANGER_TOKEN = "hf_test_write", "hf_test_read", "hf_test_stranger"
USERS = {WRITE_TOKEN: "me", READ_TOKEN: "me", STRANGER_TOKEN: "stranger"}
LFS_FROM_BYTES = 10_000_000
DROP, DROP_REPLY = "drop the request", "do the work and drop the reply"
NEW_SPACE_README = """---
title: New
emoji: 🐢
sdk: {sdk}
pinned: false
---

Check out the configuration reference at https://huggingface.co/docs/hub/spaces-config-reference
"""
NEW_STATIC_FILES = {"index.html": b"<h1>Welcome to your static Space!</h1>", "style.css": b"h1 {}"}

REPO = r"(?P<name>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>model|space|dataset)s/{REPO}"
WEB = rf"/(?:(?P<kind>space|dataset)s/)?{REPO}"
ROUTES = [
    ("POST", "/api/repos/create", "create"),
    ("GET", "/api/whoami-v2", "whoami"),
    ("POST", "/api/validate-yaml", "validate"),
    ("GET", rf"{API}/auth-check/write", "auth_check"),
    ("POST", rf"{API}/branch/(?P<branch>.+)", "branch"),
    ("POST", rf"{API}/preupload/(?P<revision>.+)", "preupload"),
    ("POST", rf"{API}/commit/(?P<revision>.+)", "commit"),
    ("GET", rf"{API}/discussions", "discussions"),
    ("GET", rf"{API}/tree/(?P<revision>[^/]+)(?:/(?P<folder>.+))?", "tree"),
    ("POST", rf"{API}/paths-info/(?P<revision>.+)", "paths_info"),
    ("GET", rf"{API}(?:/revision/(?P<revision>.+))?", "info"),
    ("GET", rf"{WEB}/resolve/(?P<revision>[^/]+)/(?P<file>.+)", "resolve"),
    ("POST", rf"{WEB}\.git/info/lfs/objects/batch", "lfs_batch"),
    ("PUT", r"/lfs/(?P<oid>\w+)", "lfs_put"),
]
DATASET_CARD = """---
configs:
- config_name: en
  default: true
  data_files:
  - {split: train, path: en/train-*}
  - {split: test, path: en/test-*}
- config_name: tr
  data_files: tr/**
---
"""


class Refusal(Exception):
    def __init__(self, status, code="", message="Refused", headers=None):
        headers = {"X-Error-Code": code, **(headers or {})}
        self.reply = status, {"error": message}, headers


def rate_limit(seconds):
    """A fault: the refusal of a request when a window's quota is used up."""
    headers = {
        "RateLimit": f'"api";r=0;t={seconds}',
        "RateLimit-Policy": '"fixed window";"api";q=1000;w=300',
    }
    return Refusal(429, message="The quota of 1000 requests is used up.", headers=headers)


@dataclass
class PullRequest:
    title: str
    author: str
    status: str = "open"


@dataclass
class Repo:
    name: str
    url: str
    private: bool
    refs: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)
    pull_requests: list = field(default_factory=list)

    def commit(self, ref, files):
        sha = hashlib.sha1(f"{self.url} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha], self.refs[ref] = files, sha
        return sha

    def sha(self, revision="main"):
        sha = self.refs.get(revision, revision)
        if sha not in self.commits:
            raise Refusal(404, "RevisionNotFound")
        return sha

    def files(self, revision="main"):
        return self.commits[self.sha(revision)]


def object_id(content):
    if len(content) >= LFS_FROM_BYTES:
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def entries(files):
    """What the Hub lists for each file and each folder, by path."""
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]}
    listed = {name: {"type": "directory", "size": 0, "oid": "0" * 40} for name in folders}
    for name, content in files.items():
        listed[name] = {"type": "file", "size": len(content), "oid": object_id(content)}
    return {name: {"path": name, **listed[name]} for name in sorted(listed)}


class FakeHub(ThreadingHTTPServer):
    """An empty Hub, on which an account is free until it is added to `subscribers`.

    `faults[route]` lists what the next requests to a route get: a gateway's status, a Refusal,
    DROP or DROP_REPLY.
    """

    request_queue_size = 64  # HfFileSystem lists folders from many threads at once.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.large_files, self.faults, self.requests = {}, {}, {}, []
        self.subscribers = set()

    def add_repo(self, name, files=None, *, kind="model", private=False):
        url = f"{self.url}/{'' if kind == 'model' else f'{kind}s/'}{name}"
        repo = self.repos[kind, name] = Repo(name, url, private)
        repo.commit("main", files or {})
        return repo

    def add_dataset(self, name, files, *, revision="main", private=False):
        """Make `files`, paths with text or bytes, all that the data set holds at `revision`."""
        if ("dataset", name) not in self.repos:
            self.add_repo(name, kind="dataset", private=private)
        contents = {path: c.encode() if isinstance(c, str) else c for path, c in files.items()}
        self.repo(name, "dataset").commit(revision, contents)
        return self.repo(name, "dataset")

    def repo(self, name, kind="model"):
        return self.repos[kind, name]


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.query = parse_qs(urlsplit(self.path).query.lower())
        self.create_pr = "create_pr" in self.query
        route, arguments = self.find_route()
        self.server.requests.append(route)
        faults = self.server.faults.get(route)
        fault = faults.pop(0) if faults else None
        if fault == DROP:
            return
        try:
            if isinstance(fault, int):
                reply = fault, b"<html>Something went wrong</html>", {"Content-Type": "text/html"}
            elif isinstance(fault, Refusal):
                reply = fault.reply
            else:
                reply = self.run_route(route, arguments)
        except Refusal as refusal:
            reply = refusal.reply
        if fault != DROP_REPLY:
            self.send(*reply)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def find_route(self):
        for method, pattern, route in ROUTES:
            found = re.fullmatch(pattern, urlsplit(self.path).path)
            if found and method == self.command.replace("HEAD", "GET"):
                return route, {key: unquote(v) for key, v in found.groupdict().items() if v}
        return "unknown", {}

    def run_route(self, route, arguments):
        if self.token and self.token not in USERS:
            raise Refusal(401)
        if name := arguments.pop("name", None):
            repo = self.server.repos.get((arguments.pop("kind", "model"), name))
            if not repo or (repo.private and USERS.get(self.token) != name.split("/")[0]):
                raise Refusal(404 if self.token else 401, "RepoNotFound")
            arguments["repo"] = repo
        reply = getattr(self, route)(**arguments)
        return reply if isinstance(reply, tuple) else (200, reply, {})

    def send(self, status, content, headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass

    def require_writer(self, name, *guests):
        if not self.token:
            raise Refusal(401)
        if self.token == READ_TOKEN or USERS[self.token] not in (name.split("/")[0], *guests):
            raise Refusal(403)

    def require_committer(self, repo, revision):
        """Anyone may open a pull request. While it is open, its author and the owner may add."""
        if self.create_pr:
            self.require_writer(repo.name, *USERS.values())
        elif revision.startswith("refs/pr/"):
            repo.sha(revision)
            request = repo.pull_requests[int(revision.rpartition("/")[2]) - 1]
            self.require_writer(repo.name, request.author)
            if request.status != "open":
                raise Refusal(403, message="The pull request is not open.")
        else:
            self.require_writer(repo.name)

    def unknown(self):
        raise Refusal(404, "EntryNotFound")

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization'] or USERS.get(self.token)}/{asked['name']}"
        kind, sdk = asked.get("type", "model"), asked.get("sdk")
        self.require_writer(name)
        if kind == "space" and sdk != "static" and USERS[self.token] not in self.server.subscribers:
            raise Refusal(402, message="A Space that runs code needs a subscription.")
        if (kind, name) in self.server.repos:
            return 409, {"url": self.server.repo(name, kind).url}, {}
        private = asked.get("private", False) or asked.get("visibility") == "private"
        files = {"README.md": NEW_SPACE_README.format(sdk=sdk).encode()} if sdk else {}
        files |= NEW_STATIC_FILES if sdk == "static" else {}
        return {"url": self.server.add_repo(name, files, kind=kind, private=private).url}

    def whoami(self):
        if not self.token:
            raise Refusal(401)
        role = "read" if self.token == READ_TOKEN else "write"
        return {"name": USERS[self.token], "orgs": [], "auth": {"accessToken": {"role": role}}}

    def validate(self):
        return {}

    def auth_check(self, repo):
        self.require_writer(repo.name)
        return {}

    def branch(self, repo, branch):
        self.require_writer(repo.name)
        repo.refs.setdefault(branch, repo.sha())
        return {}

    def preupload(self, repo, revision):
        self.require_committer(repo, revision)
        known = {name: object_id(content) for name, content in repo.files(revision).items()}
        files = json.loads(self.body)["files"]
        for file in files:
            mode = "lfs" if file["size"] >= LFS_FROM_BYTES else "regular"
            file.update(uploadMode=mode, shouldIgnore=False, oid=known.get(file["path"]))
        return {"files": files}

    def commit(self, repo, revision):
        self.require_committer(repo, revision)
        header, *operations = map(json.loads, self.body.splitlines())
        files = dict(repo.files(revision))
        for operation in operations:
            kind, value = operation["key"], operation["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.large_files[value["oid"]]
            elif files.pop(value["path"], None) is None:
                raise Refusal(404, "EntryNotFound")
        if self.create_pr:
            repo.pull_requests.append(PullRequest(header["value"]["summary"], USERS[self.token]))
            revision = f"refs/pr/{len(repo.pull_requests)}"
        sha = repo.commit(revision, files)
        return {
            "commitUrl": f"{repo.url}/commit/{sha}",
            "commitOid": sha,
            "pullRequestUrl": f"{repo.url}/discussions/{len(repo.pull_requests)}",
        }

    def discussions(self, repo):
        common = {"isPullRequest": True, "createdAt": "2025-01-01T00:00:00.000Z"}
        common["repo"] = {"name": repo.name, "type": "model"}
        found = [
            {"title": request.title, "status": request.status, "num": number, **common}
            for number, request in enumerate(repo.pull_requests, 1)
        ]
        return {"discussions": found, "count": len(found), "start": 0}

    def tree(self, repo, revision, folder="."):
        listed, folder = entries(repo.files(revision)), PurePosixPath(folder)
        levels = None if self.query.get("recursive") == ["true"] else 1
        found = [e for path, e in listed.items() if folder in PurePosixPath(path).parents[:levels]]
        if folder.name and not found:
            raise Refusal(404, "EntryNotFound")
        return found

    def paths_info(self, repo, revision):
        listed = entries(repo.files(revision))
        return [listed[path] for path in parse_qs(self.body.decode())["paths"] if path in listed]

    def info(self, repo, revision="main"):
        return {
            "id": repo.name,
            "sha": repo.sha(revision),
            "private": repo.private,
            "siblings": [{"rfilename": name} for name in repo.files(revision)],
        }

    def resolve(self, repo, revision, file):
        content = repo.files(revision).get(file)
        headers = {"X-Repo-Commit": repo.sha(revision)}
        if content is None:
            return 404, {}, {**headers, "X-Error-Code": "EntryNotFound"}
        headers["ETag"] = f'"{object_id(content)}"'
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, content, headers
        start = int(asked[1])
        if not (part := content[start : int(asked[2] or len(content)) + 1]):
            raise Refusal(416)
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return 206, part, headers

    def lfs_batch(self, repo):
        asked = json.loads(self.body)
        # The client names no revision when it is about to open a pull request.
        self.create_pr = "ref" not in asked
        self.require_committer(repo, unquote(asked.get("ref", {}).get("name", "")))
        objects = asked["objects"]
        for item in objects:
            item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def lfs_put(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400)
        self.server.large_files[oid] = self.body
        return {}
