"""As much of the Hugging Face hub's HTTP interface as sharing uses, in memory, on loopback."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

OWNER, TOKEN = "ada", "hf_mock"


@dataclass
class Repository:
    private: bool
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    messages: list = field(default_factory=list)

    def commit(self, files, branch="main", message=""):
        self.messages.append(message)
        sha = self.refs[branch] = hashlib.sha1(repr((files, self.messages)).encode()).hexdigest()
        self.commits[sha] = files
        return sha

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files, self.requests = {}, {}, []


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append((self.command, path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.command == "PUT":
            hub.large_files[path.removeprefix("/large/")] = body
            return self.send({})
        if self.command == "POST" and not self.signed_in:
            return self.send({"error": "Invalid username or password."}, 401)
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        if path == "/api/validate-yaml":
            return self.send({})
        if path.endswith("/lfs/objects/batch"):
            objects = [
                item | {"actions": {"upload": {"href": f"{hub.url}/large/{item['oid']}"}}}
                for item in json.loads(body)["objects"]
            ]
            return self.send({"objects": objects})
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        return self.in_repository(*parts.groups(), body) if parts else self.send({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self, request):
        name, known = f"{request['organization'] or OWNER}/{request['name']}", self.server.repositories
        status = 409 if name in known else 200
        known.setdefault(
            name, Repository(request.get("visibility") == "private" or bool(request.get("private")))
        )
        self.send({"url": f"{self.server.url}/{name}"}, status)

    def in_repository(self, name, action, revision, file, body):
        repository, revision = self.server.repositories.get(name), unquote(revision or "main")
        if repository is None or (repository.private and not self.signed_in):
            return self.send({}, 404 if self.signed_in else 401, {"X-Error-Code": "RepoNotFound"})
        if action == "branch":
            status = 409 if revision in repository.refs else 200
            repository.refs.setdefault(revision, repository.refs["main"])
            return self.send({}, status)
        sha = repository.refs.get(revision, revision)
        if sha not in repository.commits:
            return self.send({}, 404, {"X-Error-Code": "RevisionNotFound"})
        files = repository.files(sha)
        if action == "resolve" and file not in files:
            return self.send({}, 404, {"X-Error-Code": "EntryNotFound"})
        if action == "resolve":
            return self.send(files[file], headers={"X-Repo-Commit": sha, "ETag": f'"{_blob(files[file])}"'})
        if action == "tree":
            return self.send(
                [
                    {"type": "file", "path": key, "size": len(data), "oid": _blob(data)}
                    for key, data in files.items()
                ]
            )
        if action == "preupload":
            modes = [
                item
                | {"uploadMode": "lfs" if "safetensors" in item["path"] else "regular", "shouldIgnore": False}
                for item in json.loads(body)["files"]
            ]
            return self.send({"files": modes})
        if action == "commit":
            sha = self.commit(repository, revision, [json.loads(line) for line in body.splitlines()])
            return self.send({"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})
        siblings = [{"rfilename": key} for key in files]
        return self.send({"id": name, "sha": sha, "private": repository.private, "siblings": siblings})

    def commit(self, repository, branch, lines):
        files = dict(repository.files(branch))
        for line in lines[1:]:
            change = line["value"]
            if line["key"] == "deletedFile":
                del files[change["path"]]
            elif line["key"] == "lfsFile":
                files[change["path"]] = self.server.large_files[change["oid"]]
            else:
                files[change["path"]] = base64.b64decode(change["content"])
        return repository.commit(files, branch, lines[0]["value"]["summary"])

    def send(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _blob(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
