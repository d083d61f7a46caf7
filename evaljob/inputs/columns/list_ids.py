"""Whether a user has several lists, each with its own truth: only if both inputs have a column that says so."""

from dataclasses import replace

from evaljob.config import Job
from evaljob.inputs.columns.names import NONE, plain
from evaljob.inputs.declared import provider_of
from evaljob.inputs.listing import Dataset
from evaljob.inputs.sources import Source

_NAMES = ("listid", "slateid", "requestid", "impressionid", "sessionid")


def with_list_ids(job: Job, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    """Both read `list_id` if all their files have such a column under one name, or `columns` names it."""
    inputs = (provider_of("truth", job.inputs), "recommendations")
    if not all(input in datasets and datasets[input].fragments for input in inputs):
        return datasets
    given = {input: job.inputs[input].columns.get("list_id") for input in inputs}
    for name in (*map(plain, filter(None, given.values())), *_NAMES) if NONE not in given.values() else ():
        names = {input: plain(given[input] or name) for input in inputs}
        if all(_column(source, names[input]) for input in inputs for source in datasets[input].sources):
            return datasets | {input: _reading(datasets[input], names[input]) for input in inputs}
    return datasets | {inputs[0]: _reading(datasets[inputs[0]], None)}


def _column(source: Source, name: str | None) -> str | None:
    flat = [column for column, dtype in source.unused.items() if not dtype.is_nested()]
    return next((one for one in (source.columns.get("list_id", NONE), *flat) if plain(one) == name), None)


def _reading(dataset: Dataset, name: str | None) -> Dataset:
    """With the column of that name as `list_id`, or without one."""

    def changed(source: Source) -> Source:
        columns, types, unused = dict(source.columns), dict(source.types), dict(source.unused)
        if "list_id" in columns:
            unused[columns.pop("list_id")] = types.pop("list_id")
        if column := _column(source, name):
            columns["list_id"], types["list_id"] = column, unused.pop(column)
        return replace(source, columns=columns, types=types, unused=unused)

    sources = {source: changed(source) for source in dataset.sources}
    fragments = [replace(fragment, source=sources[fragment.source]) for fragment in dataset.fragments]
    return replace(dataset, sources=list(sources.values()), fragments=fragments)
