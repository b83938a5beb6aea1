"""The published datasets' download path, against a server on loopback."""

import ast
import hashlib
import io
import tarfile
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from commands import passlab, records, refusal
from passlab.compilers.compilergym.installation import package_folder
from passlab.compilers.loading import load_groups, load_programs
from passlab.errors import PasslabError
from passlab.measure.replay import Proposal, confirm
from passlab.programs import published
from passlab.system.installation import Installation

IR = b"define i32 @f() {\n  ret i32 0\n}\n"


def archive(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(200)
        self.send_header("Content-Length", self.server.length)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(tmp_path):
    @dataclass(frozen=True)
    class Elsewhere(Installation):
        folder = tmp_path / "installed"

    def serve(files, *arrange):
        server.body = archive(files)
        server.length, server.requests = len(server.body), 0
        url, sha256 = (
            f"http://127.0.0.1:{server.server_port}/a.tar.bz2",
            hashlib.sha256(server.body).hexdigest(),
        )
        dataset = published.archived("suite", "", "", url, sha256, "top/inner", *arrange)
        return server, type(dataset)("suite", "", Elsewhere(**vars(dataset.location)), dataset.subfolder)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        server.shutdown()


def load(dataset, pool):
    return load_groups([[dataset.source(member) for member in dataset.members()]], pool)[0]


def test_a_dataset_downloads_once(serve, pool):
    server, dataset = serve({"top/inner/a.ll": IR, "top/inner/deep/b.ll": IR, "top/other/c.ll": IR})
    assert [program.uri for program in load(dataset, pool)] == [
        "benchmark://suite/a",
        "benchmark://suite/deep/b",
    ]
    dataset.install()
    assert server.requests == 1


@pytest.mark.parametrize(
    ("damage", "message"), [(lambda body: body[:50], "cut off"), (lambda body: body[:-1] + b"!", "checksum")]
)
def test_a_damaged_download_is_refused_and_can_be_tried_again(serve, damage, message):
    server, dataset = serve({"top/inner/a.ll": IR})
    whole, server.body = server.body, damage(server.body)
    with pytest.raises(PasslabError, match=message):
        dataset.install()
    assert not dataset.installed
    server.body = whole
    assert dataset.members() == ["a"]


def test_chstone_programs_are_their_main_files(serve, pool):
    files = {"top/inner/sha/sha_driver.c": b'#include "sha.c"\nint main() { return f(); }'}
    files |= {
        "top/inner/sha/sha.c": b"int f() { return 0; }",
        "top/inner/gsm/gsm.c": b"int main() { return 0; }",
    }
    _, dataset = serve(files | {"top/inner/README": b""}, published._arrange_chstone)
    assert [program.name for program in load(dataset, pool)] == ["suite/gsm", "suite/sha"]


def test_poj104_solutions_are_mended(serve, pool):
    files = {
        "top/inner/1/10.txt": b"void main() { int a[MAX]; cin >> a[0]; } // \xd6\xd0",
        "top/inner/2/7.txt": b"main(){}",
    }
    _, dataset = serve(files, published._arrange_poj104)
    assert [program.name for program in load(dataset, pool)] == ["suite/1/10", "suite/2/7"]


def test_poj104_is_compiled_as_cpp11_since_its_solutions_call_gets(serve, pool):
    _, served = serve({"top/inner/1/1.txt": b"void main() { char line[9]; gets(line); }"}, published._arrange_poj104)
    [poj104] = (dataset for dataset in published.PUBLISHED if dataset.name == "poj104-v1")
    poj104 = replace(poj104, location=served.location)
    assert poj104.source("1/1", ("-DUSERS_FLAG",)).flags == ("-std=c++11",)
    assert [program.name for program in load(poj104, pool)] == ["poj104-v1/1/1"]
    with pytest.raises(PasslabError, match="gets"):
        load(replace(poj104, flags=()), pool)


def test_addresses_and_checksums_are_the_ones_that_compilergym_publishes():
    trees = [ast.parse(path.read_text()) for path in (package_folder() / "envs/llvm/datasets").glob("*.py")]
    strings = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert len(published.PUBLISHED) == 10
    for dataset in published.PUBLISHED:
        name, url, sha256, inner, _ = dataset.location.build.args
        assert {f"benchmark://{name}", url, sha256, inner} <= strings


def test_csmith_programs_come_from_their_seed(pool, confined):
    programs = load_programs(["csmith-v0:2", "generator://csmith-v0/1", "csmith-v0/7"], pool)
    assert [program.name for program in programs] == ["csmith-v0/0", "csmith-v0/1", "csmith-v0/7"]
    assert len({program.digest for program in programs}) == 3
    assert confirm(pool, programs[1:2], [Proposal((111,))], run=True)[0].checked == "ran"


def test_the_command_lists_describes_and_installs():
    listed = {record["name"]: record for record in records(passlab("datasets", "--json"))}
    assert {"builtin-train", "sources-train", "csmith-v0", "anghabench-v1"} <= listed.keys()
    [described] = records(passlab("datasets", "describe", "builtin-test", "--json"))
    assert described["programs"] == 10
    assert 200 < described["fewest_instructions"] < described["most_instructions"]
    assert records(passlab("datasets", "install", "builtin-test", "--json"))[0]["folder"] == described["folder"]
    assert "did you mean 'npb-v0'" in refusal(passlab("datasets", "install", "npb"))
