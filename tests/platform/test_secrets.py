"""Passwords and the values of -D flags stay out of what is printed and recorded."""

import json
from pathlib import Path

import pytest

from commands import passlab
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError, PasslabError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps import record
from passlab.redaction import mask_credentials, mask_settings
from passlab.tracking.runs import Run
from passlab.tracking.store import connect


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("at http://ann:hunter2@host:5000/x failed", "at http://***@host:5000/x failed"),
        ("postgresql://ann:p@ss/w#rd@host/db", "postgresql://***@host/db"),
        ("https://t0ken@host", "https://***@host"),
        ("postgresql://host/db?user=ann&password=hunter2&a=b", "postgresql://host/db?user=ann&password=***&a=b"),
        ("models:/sweep@best, http://host:5000/a, sqlite:////home/ann@lab/x.db", None),
    ],
)
def test_credentials_are_masked(text, masked):
    assert mask_credentials(text) == (masked or text)


@pytest.mark.parametrize(
    ("flags", "masked"),
    [
        (["-DKEY=a b", "-DNDEBUG", "-Ia-Dir=x", "-std=c11"], ["-DKEY=***", "-DNDEBUG", "-Ia-Dir=x", "-std=c11"]),
        (["-D", "KEY=a", "-D KEY=a", "-DF(x)=a"], ["-D", "KEY=***", "-D KEY=***", "-DF(x)=***"]),
        (["--define-macro=K=a", "--define-macro", "K=a"], ["--define-macro=K=***", "--define-macro", "K=***"]),
        (["-Wp,-DKEY=a", "-O1 -DKEY='a'"], ["-Wp,-DKEY=***", "-O1 -DKEY=***"]),
    ],
)
def test_the_values_of_macros_are_masked(flags, masked):
    assert mask_settings({"flags": flags}) == {"flags": masked}


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2", "nonsense"])
def test_a_store_that_is_down_is_named_without_its_password(monkeypatch, closed_port, scheme):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://ann:hunter2@127.0.0.1:{closed_port}/runs")
    with pytest.raises(PasslabError, match=rf"\*\*\*@127.0.0.1:{closed_port}(.*\n.*)MLFLOW_TRACKING_URI") as caught:
        connect()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("command", ["ui", "submit --status any"])
def test_no_command_prints_a_password(closed_port, command):
    uri = f"http://ann:hunter2@127.0.0.1:{closed_port}"
    done = passlab(*command.split(), MLFLOW_TRACKING_URI=uri, RAY_API_SERVER_ADDRESS=uri)
    assert f"http://***@127.0.0.1:{closed_port}" in done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_run_records_no_value_of_a_macro(tmp_path):
    run = Run.open(connect(), "masked", "masked")
    run.describe({"flags": ["-DAPI_KEY=hunter2"]}, {})
    assert run.client.get_run(run.id).data.params["flags"] == '["-DAPI_KEY=***"]'
    assert "hunter2" not in Path(run.client.download_artifacts(run.id, "config.yaml", str(tmp_path))).read_text()


@pytest.mark.parametrize("stored_in_the_clear", [False, True])
def test_a_sweep_resumes_with_its_macros_and_not_with_others(tmp_path, stored_in_the_clear):
    def claim(value):
        return record.claim(
            SweepFolder.at(str(tmp_path)), SweepConfig.parse({"flags": [f"-DAPI_KEY={value}"]}), "corpus"
        )

    if stored_in_the_clear:
        config = SweepConfig.parse({"flags": ["-DAPI_KEY=hunter2"]}).dump()
        (tmp_path / record.RECORD).write_text(
            json.dumps({"format": 2, "key": "a", "config": config, "corpus": "corpus"})
        )
        with pytest.raises(InputError, match="another value for a -D flag"):
            claim("other")
    first = claim("hunter2")
    assert "hunter2" not in (tmp_path / record.RECORD).read_text()
    assert claim("hunter2") == first
    with pytest.raises(InputError, match="another value for a -D flag"):
        claim("other")
