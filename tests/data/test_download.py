import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from monai_shapes.data import download as module
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.download import Archive, Source, download
from monai_shapes.errors import InputError
from tests.data.makers import box, pairs


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.resumes else 0
        self.send_response(server.status or (206 if start else 200))
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(server.body[start : server.cut])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for path in pairs(tmp_path / "Kvasir-SEG", [box(), box()]).rglob("*.png"):
            archive.write(path, path.relative_to(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.body, server.cut, server.status, server.resumes = zipped.getvalue(), None, None, True
        server.ranges = []
        url = f"http://127.0.0.1:{server.server_port}/kvasir.zip"
        source = Source("The terms.", (Archive(url, hashlib.sha256(server.body).hexdigest(), "Kvasir-SEG"),))
        monkeypatch.setattr(module, "SOURCES", {"kvasir": source, "jsrt": module.SOURCES["jsrt"]})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_shows_the_terms_and_is_ready_to_train_on(server, tmp_path, capsys):
    download("Kvasir", tmp_path / "out")
    printed = capsys.readouterr()
    assert printed.out.startswith("The terms.")
    assert "100%" in printed.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["Kvasir-SEG"]
    assert open_dataset(tmp_path / "out").structures == ["polyp"]


def test_what_is_there_is_neither_fetched_nor_overwritten(server, tmp_path):
    (tmp_path / "Kvasir-SEG" / "masks" / "c0.png").write_text("edited")
    download("kvasir", tmp_path)
    assert (tmp_path / "Kvasir-SEG" / "masks" / "c0.png").read_text() == "edited"
    assert server.ranges == []


@pytest.mark.parametrize("resumes", [True, False])
def test_an_interrupted_download_goes_on(server, tmp_path, resumes):
    server.cut, server.resumes = 1000, resumes
    with pytest.raises(InputError, match="Run the command again"):
        download("kvasir", tmp_path / "out")
    server.cut = None
    download("kvasir", tmp_path / "out")
    assert server.ranges == [None, "bytes=1000-"]
    assert len(open_dataset(tmp_path / "out").cases) == 2


@pytest.mark.parametrize(("fault", "cause"), [({"body": b"other"}, "SHA-256"), ({"status": 404}, "404")])
def test_a_wrong_answer_leaves_nothing_behind(server, tmp_path, fault, cause):
    vars(server).update(fault)
    with pytest.raises(InputError, match=cause):
        download("kvasir", tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


def test_jsrt_explains_the_registration_and_an_unknown_name_lists_the_choices(server, tmp_path, capsys):
    download("jsrt", tmp_path / "out")
    assert "Register at" in capsys.readouterr().out
    with pytest.raises(InputError, match="kvasir, jsrt"):
        download("drive", tmp_path / "out")
    assert server.ranges == []
