"""Opening the inputs and gathering their profile, on the workers."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from evaljob.errors import InputError
from evaljob.execution.backends import Backend
from evaljob.execution.tasks import Graph, batches
from evaljob.inputs import positions, profile
from evaljob.inputs.discovery.files import File
from evaljob.inputs.fragments import Opened, confirm, open_file, open_frame
from evaljob.inputs.ids import mixed_ids
from evaljob.inputs.listing import Contents, Listing, gather_contents
from evaljob.inputs.parquet import WrongFooter
from evaljob.inputs.profile import InputProfile
from evaljob.inputs.sources import Request
from evaljob.notices import Notice

_FILES_PER_TASK = 64
_ROWS_PER_TASK = 1 << 24


def _open(request: Request, files: list[tuple[File, str | None]], most_rows: int, trusts_footers: bool) -> list[Opened]:
    return [open_file(request, file, staged, most_rows, trusts_footers) for file, staged in files]


def open_inputs(
    listings: dict[str, Listing],
    backend: Backend,
    scratch: str | None,
    most_rows: int,
    wrong_footer: Notice | None = None,
) -> dict[str, Contents]:
    """Without scratch, text files are not parsed beyond their headers. After a wrong footer, none is believed."""
    graph, inputs = Graph(), []
    for input, listing in listings.items():
        files = [(file, scratch and f"{scratch}/{input}-{at}.parquet") for at, file in enumerate(listing.files)]
        # A large file may be text, which is parsed here.
        parts = batches(files, lambda pair: 1 + min(pair[0].entry.size >> 21, _FILES_PER_TASK / 4), _FILES_PER_TASK)
        inputs.append(
            graph.total([graph.add(_open, listing.request, part, most_rows, not wrong_footer) for part in parts])
        )
    try:
        found = graph.compute(backend, "Opening files", inputs)
    except WrongFooter as error:
        return open_inputs(listings, backend, scratch, most_rows, error.notice)
    contents = {}
    for (input, listing), opened in zip(listings.items(), found, strict=True):
        frames = [open_frame(listing.request, frame, model, most_rows) for model, frame in listing.frames.items()]
        contents[input] = gather_contents(listing, [*(opened or []), *frames])
        if wrong_footer and wrong_footer.input == input:
            contents[input] = replace(contents[input], notices=(*contents[input].notices, wrong_footer))
    return contents


@contextlib.contextmanager
def doubting_footers(contents: dict[str, Contents], backend: Backend) -> Iterator[None]:
    """A shard may refuse its rows only because a wrong footer hid others from it. That is then the error."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, WrongFooter):
            graph = Graph()
            fragments = [
                fragment for one in contents.values() for fragment in one.fragments if "user_id" in fragment.ranges
            ]
            graph.compute(
                backend, "Checking footers", [graph.add(confirm, fragment, "user_id") for fragment in fragments]
            )
        raise


def profile_inputs(contents: dict[str, Contents], backend: Backend) -> InputProfile:
    graph, fragments = Graph(), [fragment for one in contents.values() for fragment in one.fragments]
    doubts = profile.Doubts(
        mixed_ids(contents),
        first_rank=frozenset(fragment.source.input for fragment in fragments if positions.may_start_at_zero(fragment)),
        padding=any(fragment.may_be_padded and positions.holds_lists(fragment.source) for fragment in fragments),
    )
    parts = [
        graph.add(profile.gather, part, doubts)
        for part in batches(fragments, lambda fragment: fragment.weight + 50_000, _ROWS_PER_TASK)
    ]
    return graph.compute(backend, "Surveying", [graph.total(parts)])[0] or InputProfile()
