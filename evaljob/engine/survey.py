"""Opening the inputs and gathering their facts, on the workers."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from evaljob.engine.clusters import Runner
from evaljob.engine.tasks import Graph, batches
from evaljob.errors import InputError
from evaljob.inputs import facts, positions
from evaljob.inputs.facts import Facts
from evaljob.inputs.files import File
from evaljob.inputs.ids import mixed_ids
from evaljob.inputs.listing import Contents, Listing, gather_contents
from evaljob.inputs.parquet import WrongFooter
from evaljob.inputs.pieces import Opened, confirm, open_file, open_frame
from evaljob.inputs.sources import Request
from evaljob.notices import Notice

_FILES_PER_TASK = 64
_ROWS_PER_TASK = 1 << 24


def _open(request: Request, files: list[tuple[File, str | None]], most_rows: int, trusts_footers: bool) -> list[Opened]:
    return [open_file(request, file, staged, most_rows, trusts_footers) for file, staged in files]


def open_inputs(
    listings: dict[str, Listing],
    runner: Runner,
    scratch: str | None,
    most_rows: int,
    wrong_footer: Notice | None = None,
) -> dict[str, Contents]:
    """Without scratch, text files are not parsed beyond their headers. After a wrong footer, none is believed."""
    graph, tables = Graph(), []
    for table, listing in listings.items():
        files = [(file, scratch and f"{scratch}/{table}-{at}.parquet") for at, file in enumerate(listing.files)]
        # A large file may be text, which is parsed here.
        parts = batches(files, lambda pair: 1 + min(pair[0].entry.size >> 21, _FILES_PER_TASK / 4), _FILES_PER_TASK)
        tables.append(
            graph.total([graph.add(_open, listing.request, part, most_rows, not wrong_footer) for part in parts])
        )
    try:
        found = graph.compute(runner, "Opening files", tables)
    except WrongFooter as error:
        return open_inputs(listings, runner, scratch, most_rows, error.notice)
    contents = {}
    for (table, listing), opened in zip(listings.items(), found, strict=True):
        frames = [open_frame(listing.request, frame, model, most_rows) for model, frame in listing.frames.items()]
        contents[table] = gather_contents(listing, [*(opened or []), *frames])
        if wrong_footer and wrong_footer.input == table:
            contents[table] = replace(contents[table], notices=(*contents[table].notices, wrong_footer))
    return contents


@contextlib.contextmanager
def doubting_footers(contents: dict[str, Contents], runner: Runner) -> Iterator[None]:
    """A shard may refuse its rows only because a wrong footer hid others from it. That is then the error."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, WrongFooter):
            graph = Graph()
            pieces = [piece for one in contents.values() for piece in one.pieces if "user_id" in piece.ranges]
            graph.compute(runner, "Checking footers", [graph.add(confirm, piece, "user_id") for piece in pieces])
        raise


def gather_facts(contents: dict[str, Contents], runner: Runner) -> Facts:
    graph, pieces = Graph(), [piece for one in contents.values() for piece in one.pieces]
    doubts = facts.Doubts(
        mixed_ids(contents),
        first_rank=frozenset(piece.source.table for piece in pieces if positions.may_start_at_zero(piece)),
        padding=any(piece.may_be_padded and positions.holds_lists(piece.source) for piece in pieces),
    )
    parts = [
        graph.add(facts.gather, part, doubts)
        for part in batches(pieces, lambda piece: piece.weight + 50_000, _ROWS_PER_TASK)
    ]
    return graph.compute(runner, "Surveying", [graph.total(parts)])[0] or Facts()
