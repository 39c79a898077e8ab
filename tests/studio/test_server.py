"""What the server gives and refuses. No browser is needed."""

import mimetypes
import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

import bibridge
from bibridge.studio import server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_the_command_serves_only_its_own_files_to_this_machine(cli, shapes_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.txt").write_text("private")
    port, uploads, bound, bind = free_port(), [], set(), socket.socket.bind
    monkeypatch.setattr(
        socket.socket, "bind", lambda self, address: bound.add(address[0]) or bind(self, address)
    )

    mimetypes.init()
    for suffix in (".html", ".js", ".css", ".svg"):  # As some programs leave Windows' registry.
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")

    def use():
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            assert client.get("/").headers["Content-Security-Policy"].startswith("default-src 'self'")
            config = client.get("/config").json()
            assert [field["value"] for field in config["sampling"] if field["label"] == "Seed"] == ["7"]
            for url, kind in {
                "/": "text/html",
                "/static/page.js": "text/javascript",
                "/plotly.js": "text/javascript",
                "/static/studio.css": "text/css",
                "/static/icon.svg": "image/svg+xml",
            }.items():
                assert client.head(url).headers["Content-Type"].startswith(kind)
            assert client.get("/config", headers={"Host": "studio.invalid"}).status_code == 400
            other_page = {"Origin": f"http://localhost:{port}"}
            assert client.post("/jobs/draw", json={}, headers=other_page).status_code == 403
            assert client.post("/jobs/draw", content=b"[").status_code == 400
            not_uploaded = {"values": {"picture": {"path": str(tmp_path / "private.txt")}}}
            assert (
                "does not have this file" in client.post("/jobs/caption", json=not_uploaded).json()["error"]
            )
            for path in ("private.txt", tmp_path / "private.txt", shapes_model / "config.json"):
                assert client.get(f"/files/{path}").status_code == 403
            assert client.post("/upload", files={"files": bytes(21 * 2**20)}).status_code == 413
            uploads.extend(client.post("/upload", files={"files": ("a.png", b"small")}).json())
            assert Path(uploads[0]).read_bytes() == client.get(f"/files/{uploads[0]}").content == b"small"

    monkeypatch.setattr(server, "wait_for_interrupt", use)
    status, output, _ = cli("studio", "--model", shapes_model, "--port", port, "--seed", 7)
    assert (status, urlsplit(output.strip()).netloc, bound) == (0, f"127.0.0.1:{port}", {"127.0.0.1"})
    assert not Path(uploads[0]).exists()


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="Only root can act as another user.")
def test_another_user_of_the_machine_is_refused(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    with server.serve(bibridge.Pipeline.from_pretrained("emoji"), "emoji") as url:
        os.seteuid(12345)
        try:
            theirs = socket.socket()
        finally:
            os.seteuid(0)
        with theirs:
            theirs.connect(("127.0.0.1", urlsplit(url).port))
            theirs.sendall(b"GET /config HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert theirs.recv(12) == b"HTTP/1.1 403"
        assert httpx.get(url + "config", trust_env=False).status_code == 200


def test_a_port_in_use_is_named(cli, shapes_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, errors = cli("studio", "--model", shapes_model, "--port", port)
    assert status == 2 and f"Port {port} is in use" in errors


def test_a_missing_extra_gives_the_install_command(cli, shapes_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, errors = cli("studio", "--model", shapes_model)
    assert status == 2 and 'pip install ".[studio]"' in errors
