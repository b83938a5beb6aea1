import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_three_roots_and_their_data(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
    for root in ("envs", "agents", "platform"):
        files = [path for path in (ROOT / root).rglob("*.*") if "__pycache__" not in path.parts]
        assert {str(path.relative_to(ROOT / root)) for path in files} <= names
    assert {f"passlab/experiments/configs/presets/{path.name}" for path in (ROOT / "tune_configs").iterdir()} <= names
    assert "passlab/__init__.py" not in names
