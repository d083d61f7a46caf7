"""Steps pass Polars frames. NumPy stays in the kernels, the statistics, the plots and the demo."""

import ast
from pathlib import Path

import evaljob

SOURCE = Path(evaljob.__file__).parent
FILES = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


def test_at_most_six_other_files_import_numpy():
    users = [name for name, path in FILES.items() if "numpy" in imported(path)]
    assert any(name.startswith("kernels/") for name in users)
    others = [name for name in users if not name.startswith(("kernels/", "stats/", "report/plots/", "cli/demo.py"))]
    assert len(others) <= 6, others
