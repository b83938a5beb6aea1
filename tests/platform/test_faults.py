"""A store or a cluster that is down, damaged or full gets a message with its cause and its fix."""

import shutil
import socket
import sqlite3
import sys
from contextlib import closing

import pytest

from commands import passlab
from passlab.cluster import local
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError, PasslabError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps import record
from passlab.tracking import store


@pytest.fixture
def database(home, tmp_path, monkeypatch):
    """A copy of the tests' store, in a home of its own."""
    store.connect()
    monkeypatch.setenv("PASSLAB_HOME", str(tmp_path))
    return shutil.copy(home / "mlflow.db", tmp_path / "mlflow.db")


def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(store, "_CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(PasslabError, match="does not answer"):
            store.connect()


def test_a_file_that_is_no_database_is_named(database):
    database.write_text("This is not SQLite. " * 100)
    with pytest.raises(PasslabError, match=r"mlflow\.db is damaged.*\n.*move it away"):
        store.connect()


def test_damage_that_only_a_later_query_meets_gives_no_traceback(database, tmp_path):
    with closing(sqlite3.connect(database)) as connection:
        [size] = connection.execute("PRAGMA page_size").fetchone()
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name IN ('runs', 'params')").fetchall()
    with database.open("r+b") as file:
        for [page] in pages:
            file.seek(size * (page - 1))
            file.write(b"\xff" * size)
    done = passlab("report", cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2), done.stderr
    assert "mlflow.db is damaged" in done.stderr


def test_an_old_schema_gets_the_command_that_upgrades_it(database):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    with pytest.raises(PasslabError, match=f"`mlflow db upgrade sqlite:///{database}`"):
        store.connect()


def test_a_full_disk_leaves_no_half_made_database(small_disk, monkeypatch):
    monkeypatch.setenv("PASSLAB_HOME", str(small_disk))
    with pytest.raises(PasslabError, match=r"mlflow\.db is full.\nFree some space"):
        store.connect()
    assert not (small_disk / "mlflow.db").exists()


@pytest.mark.parametrize("content", ["", "{}", "[1]", '{"format": 2, "ke', "\0" * 50])
def test_a_damaged_record_of_a_sweep_is_named(tmp_path, content):
    (tmp_path / record.RECORD).write_text(content)
    with pytest.raises(InputError, match=r"sweep\.json is empty or damaged.*\nRemove it"):
        record.claim(SweepFolder.at(str(tmp_path)), SweepConfig.parse({}), "corpus")


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "ray://127.0.0.1:{}"])
def test_a_closed_ray_address_is_not_blamed_on_the_token(monkeypatch, closed_port, form):
    monkeypatch.setenv("RAY_ADDRESS", form.format(closed_port))
    with pytest.raises(PasslabError, match=r"nothing answers at RAY_ADDRESS.*Connection refused"), local.ray_session():
        pass


@pytest.mark.parametrize(
    ("failures", "cause", "message"),
    [
        (2, "The current node timed out during startup.", None),
        (99, "The current node timed out during startup.", "less busy"),
        (1, "OSError: No space left on device", "did not start: OSError: No space left"),
    ],
)
def test_a_start_of_ray_that_times_out_is_tried_again(monkeypatch, tmp_path, failures, cause, message):
    """The head process is a stand-in that fails a number of times, and then prints an address."""
    head = f"""import sys, pathlib
with pathlib.Path({str(tmp_path / "starts")!r}).open("a") as starts:
    starts.write("x")
    sys.exit({cause!r}) if starts.tell() <= {failures} else print("the address")"""
    start = local.watched
    monkeypatch.setattr(local, "watched", lambda _, *rest, **more: start([sys.executable, "-c", head], *rest, **more))
    try:
        with local._private_ray(lambda: None) as address:
            assert (address, message) == ("the address", None)
    except PasslabError as error:
        assert message in str(error)
