"""The Python API on frames that are in memory already. Prints the seconds that `evaluate` takes.

python frames.py WORKLOAD_DIR polars|pandas|arrow
"""

import sys
import time
import tomllib
from pathlib import Path

import polars as pl

from evaljob import evaluate

folder = Path(sys.argv[1])
convert = {"polars": pl.DataFrame, "pandas": pl.DataFrame.to_pandas, "arrow": pl.DataFrame.to_arrow}[sys.argv[2]]
truth, recommendations = (convert(pl.read_parquet(folder / name)) for name in ("truth", "recs"))
started = time.perf_counter()
evaluate(truth, recommendations, tomllib.loads((folder / "job.toml").read_text())["metrics"])
print(time.perf_counter() - started)
