"""get_mnist.sh, against a server of our own that holds a small stand-in for MNIST."""

import functools
import gzip
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from support import ROOT, Program, write_digits


@pytest.fixture
def get_mnist(monkeypatch):
    shutil.copytree(ROOT / "scripts", "scripts")
    Path("served").mkdir()
    digests = []
    for file in sorted(write_digits(Path("original"), (28, 28)).iterdir()):
        Path(f"served/{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        digests.append(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n")
    Path("scripts/mnist.sha256").write_text("".join(digests))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PATH", str(ROOT / ".deps/python/bin"), prepend=":")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path("served").resolve())
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Program("scripts/get_mnist.sh", "--url", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_downloads_once_and_can_write_the_papers_folders(get_mnist, main):
    assert get_mnist().stdout.count("downloading") == 4
    assert "MNIST/train-images-idx3-ubyte, 60 images" in main(60, 20, 1, 1, 1).stdout
    assert "downloading" not in get_mnist("--jpeg").stdout
    assert len(list(Path("MNIST/train/7").glob("*.jpg"))) == 6
    assert "MNIST/train, 60 images" in main(60, 20, 1, 1, 1).stdout
    assert "already has a train or test folder" in get_mnist.error("--jpeg")


@pytest.mark.parametrize("content", [b"<html>Sign in</html>", gzip.compress(b"other data")])
def test_a_wrong_download_is_refused_and_not_kept(get_mnist, content):
    Path("served/t10k-images-idx3-ubyte.gz").write_bytes(content)
    assert "SHA-256 differs" in get_mnist.error()
    assert list(Path("MNIST").iterdir()) == []


def test_a_failed_download_names_its_address(get_mnist):
    Path("served/train-labels-idx1-ubyte.gz").unlink()
    assert "train-labels-idx1-ubyte.gz" in get_mnist.error()


def test_a_users_own_file_is_left_alone(get_mnist):
    Path("MNIST").mkdir()
    Path("MNIST/t10k-images-idx3-ubyte").write_text("mine")
    assert "is not MNIST's" in get_mnist.error()
    assert Path("MNIST/t10k-images-idx3-ubyte").read_text() == "mine"
