"""Next-item data calls the held-out item `target` or `label`, as other data calls its grade."""

from dataclasses import replace

from evaljob.config import Job
from evaljob.inputs.columns.names import plain
from evaljob.inputs.listing import Dataset
from evaljob.inputs.profile.samples import first_rows
from evaljob.inputs.read import as_label
from evaljob.inputs.sources import Source


def without_items_as_ratings(job: Job, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    spec, truth = job.truth, datasets.get("truth")
    if spec is None or truth is None or not truth.fragments or spec.rating is not None or "rating" in spec.columns:
        return datasets
    columns = truth.fragments[0].source.columns
    if plain(columns.get("rating", "")) not in ("target", "label") or spec.threshold is not None or spec.repeats:
        return datasets
    items, ratings = map(
        as_label, first_rows(truth.fragments[0], {ours: columns[ours] for ours in ("item_id", "rating")})
    )
    is_item = items.equals(ratings) and items.n_unique() > 2
    return datasets | {"truth": truth.with_sources(_unrated)} if is_item else datasets


def _unrated(source: Source) -> Source:
    columns = {ours: theirs for ours, theirs in source.columns.items() if ours != "rating"}
    types = {ours: source.types[ours] for ours in columns}
    unused = source.unused | {source.columns["rating"]: source.types["rating"]}
    return replace(source, columns=columns, types=types, unused=unused)
