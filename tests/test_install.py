"""A clean install runs the demo outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evaljob

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def python_of(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_wheel_and_git_installs_run_the_demo(version, tmp_path):
    run(python_of(version), "-m", "venv", tmp_path / "venv")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    programs = tmp_path / "venv/bin"
    for name, source in (("wheel", next(tmp_path.glob("evaljob-*.whl"))), ("git", f"git+file://{ROOT}")):
        run(programs / "pip", "install", "--quiet", "--no-compile", source)
        assert run(programs / "evaljob", "--version", cwd=tmp_path) == f"evaljob {evaljob.__version__}\n"
        assert "two_tower" in run(programs / "evaljob", "demo", name, cwd=tmp_path)
        assert "two_tower" in (tmp_path / name / "results/latest/report.html").read_text()
        assert list((tmp_path / "venv").glob("lib/*/site-packages/evaljob/py.typed"))
        run(programs / "pip", "uninstall", "--quiet", "--yes", "evaljob")
