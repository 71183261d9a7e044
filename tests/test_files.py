import functools
import os

import pytest

from roofline_mcp import files
from roofline_mcp.errors import BadInput

TEXT = "port = 8000 # café\r\n"


@pytest.mark.parametrize(
    "save",
    [
        *(functools.partial(str.encode, encoding=name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *(functools.partial(str.encode, encoding=name) for name in ("utf-16-le", "utf-16-be", "utf-32-be")),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
        lambda text: f"\ufeff{text}".encode("utf-32-be"),
    ],
)
def test_text_is_read_and_an_edit_is_saved_in_the_same_way(save):
    text = files.file_text(save(TEXT), "start.sh", "surrogateescape")
    assert text == TEXT
    assert files.encode_like(save(TEXT), text.replace("8000", "9000")) == save(TEXT.replace("8000", "9000"))


def test_a_byte_that_is_not_utf_8_costs_only_itself():
    content = b"# Caf\xe9\n" + "cd Müller/".encode()
    assert files.decode(content) == "# Caf\ufffd\ncd Müller/"
    assert files.encode_like(content, files.decode(content, "surrogateescape") + "x") == content + b"x"


@pytest.mark.parametrize(
    "content", [b"\0" * 4096 + b"ERROR one", b"ERROR\0\0\0 one", "ERROR one".encode("utf-16") + b"\0" * 8]
)
def test_zeros_in_a_log_are_passed_over(content):
    assert files.decode_log(content) == "ERROR one"


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: path.symlink_to("gone"), "is a link to a missing file"),
        (os.mkfifo, "is not a regular file"),
        (lambda path: path.write_bytes(b"x" * 101), "over the limit of 100"),
        (lambda path: path.write_bytes(b"\x7fELF\x02\0\0"), "is binary"),
    ],
)
def test_a_file_that_cannot_be_read_has_its_cause_named(tmp_path, make, problem):
    make(tmp_path / "start.sh")
    with pytest.raises(BadInput, match=problem):
        files.read_text(tmp_path / "start.sh", 100)


def test_a_rewritten_file_keeps_its_mode_and_a_new_one_is_private(tmp_path):
    (tmp_path / "old").touch()
    (tmp_path / "old").chmod(0o754)
    for name in ("old", "new"):
        files.write_atomically(tmp_path / name, b"text")
    found = {path.name: (path.read_bytes(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()}
    assert found == {"old": (b"text", 0o754), "new": (b"text", 0o600)}


def test_a_failed_write_leaves_the_file_and_nothing_else(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "unit").write_bytes(b"before")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        files.write_atomically(tmp_path / "unit", b"after")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"before"]
