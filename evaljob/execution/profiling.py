"""Opening the inputs and gathering their profile, on the workers."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from evaljob.errors import InputError
from evaljob.execution.backends import Backend
from evaljob.execution.tasks import Graph
from evaljob.grouping import batches
from evaljob.inputs.discovery.files import File
from evaljob.inputs.footers import WrongFooter, confirm
from evaljob.inputs.listing import Dataset, Listing, fragments_of, gather_dataset
from evaljob.inputs.opening import OpenedFile, open_file, open_frame
from evaljob.inputs.profile.gather import doubts_about, enforce_limits, gather
from evaljob.inputs.sources import JobInput
from evaljob.notices import Notice

_FILES_PER_TASK = 64
_ROWS_PER_TASK = 1 << 24


def _open(
    job_input: JobInput, files: list[tuple[File, str | None]], most_rows: int, trusts_footers: bool
) -> list[OpenedFile]:
    return [open_file(job_input, file, staged, most_rows, trusts_footers) for file, staged in files]


def open_inputs(
    listings: dict[str, Listing],
    backend: Backend,
    scratch: str | None,
    most_rows: int,
    wrong_footer: Notice | None = None,
) -> dict[str, Dataset]:
    """Without scratch, text files are not parsed beyond their headers. After a wrong footer, none is believed."""
    graph, inputs = Graph(), []
    for input, listing in listings.items():
        files = [(file, scratch and f"{scratch}/{input}-{at}.parquet") for at, file in enumerate(listing.files)]
        # A large file may be text, which is parsed here.
        parts = batches(files, lambda pair: 1 + min(pair[0].entry.size >> 21, _FILES_PER_TASK / 4), _FILES_PER_TASK)
        inputs.append(
            graph.total([graph.add(_open, listing.job_input, part, most_rows, not wrong_footer) for part in parts])
        )
    try:
        found = graph.compute(backend, "Opening files", inputs)
    except WrongFooter as error:
        return open_inputs(listings, backend, scratch, most_rows, error.notice)
    datasets = {}
    for (input, listing), opened in zip(listings.items(), found, strict=True):
        given = [(model, data) for model, data in listing.data.items() if not isinstance(data, list)]
        frames = [open_frame(listing.job_input, frame, model, most_rows) for model, frame in given]
        datasets[input] = gather_dataset(listing, [*(opened or []), *frames])
        if wrong_footer and wrong_footer.input == input:
            datasets[input] = replace(datasets[input], notices=(*datasets[input].notices, wrong_footer))
    return datasets


@contextlib.contextmanager
def doubting_footers(datasets: dict[str, Dataset], backend: Backend) -> Iterator[None]:
    """A shard may refuse its rows only because a wrong footer hid others from it. That is then the error."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, WrongFooter):
            graph = Graph()
            checks = [graph.add(confirm, one, "user_id") for one in fragments_of(datasets) if "user_id" in one.ranges]
            graph.compute(backend, "Checking footers", checks)
        raise


def profile_inputs(datasets: dict[str, Dataset], backend: Backend) -> dict[str, Dataset]:
    """The datasets with their profiles."""
    graph, fragments = Graph(), fragments_of(datasets)
    doubts = doubts_about(fragments)
    parts = batches(fragments, lambda fragment: fragment.weight + 50_000, _ROWS_PER_TASK)
    total = graph.total([graph.add(gather, part, doubts) for part in parts])
    profiles = graph.compute(backend, "Surveying", [total])[0] or {}
    for input, profile in profiles.items():
        enforce_limits(input, profile)
    return datasets | {input: replace(datasets[input], profile=profile) for input, profile in profiles.items()}
