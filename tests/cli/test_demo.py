def test_the_demo_writes_its_page_and_replaces_no_other(cli, tmp_path):
    status, output, _ = cli("demo", "--out", tmp_path / "demo", "--minutes", 0.01, "--device", "cpu")
    page = (tmp_path / "demo" / "index.html").read_text(encoding="utf-8")
    assert (status, output.strip()) == (0, str(tmp_path / "demo" / "index.html"))
    assert all(heading in page for heading in ("Text to image", "Image to text", "The path between them"))
    assert page.count("data:image/png") == 117 and page.count("the expected picture") == 8

    (tmp_path / "index.html").write_text("mine")
    assert cli("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "index.html").read_text() == "mine"
