"""Making a finished run visible, whole or not at all."""

import contextlib
import json
import os
import uuid

from evaljob import storage
from evaljob.results import runs
from evaljob.results.tables import SCHEMAS, Results
from evaljob.results.workspace import Workspace


def publish(workspace: Workspace, results: Results, report: str | None) -> None:
    staging, target = workspace.staging, workspace.published
    for name in SCHEMAS:
        with storage.create(f"{staging}/{name}.parquet") as file:
            getattr(results, name).write_parquet(file)
    storage.write(f"{staging}/manifest.json", json.dumps(results.manifest, indent=2).encode())
    if report is not None:
        storage.write(f"{staging}/report.html", report.encode())
    if storage.is_remote(target):
        # An object store cannot rename a folder; there the summary comes last, and marks the run whole.
        names = [
            entry.path.removeprefix(staging)
            for entry in storage.entries(staging, recursive=True)
            if not entry.is_folder
        ]
        for name in sorted(names, key=lambda name: name == "/summary.parquet"):
            storage.copy(staging + name, target + name)
    else:
        storage.make_folder(os.path.dirname(target))
        os.rename(staging, target)


def link_latest(output: str) -> None:
    """Point `latest` at the newest run of the newest date. It is a convenience, so a disk without links goes without."""
    link = f"{output}/latest"
    with contextlib.suppress(OSError):
        # Again after each change, as another run may have finished meanwhile.
        while not storage.is_remote(output) and os.path.realpath(link) != os.path.realpath(
            newest := runs.latest(output)
        ):
            draft = f"{output}/.latest-{uuid.uuid4().hex}"
            os.symlink(os.path.relpath(newest, output), draft)
            try:
                os.replace(draft, link)
            except OSError:
                os.remove(draft)
                raise
