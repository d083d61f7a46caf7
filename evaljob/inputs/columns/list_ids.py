"""Which column tells a user's lists apart. Truth and recommendations have several only if both have that column."""

from dataclasses import replace

import polars as pl

from evaljob.config import Input, Job
from evaljob.errors import InputError
from evaljob.inputs.columns.names import NONE, mapping, plain
from evaljob.inputs.declared import provider_of
from evaljob.inputs.listing import Dataset
from evaljob.inputs.profile.samples import first_rows, some_users
from evaljob.inputs.sources import LABELS, Source

_NAMES = ("listid", "slateid", "requestid", "impressionid", "sessionid")


def with_list_ids(job: Job, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    """Both read `list_id` if all their files have such a column under one name, or `columns` names it."""
    datasets = {input: _without_row_ids(job, input, dataset) for input, dataset in datasets.items()}
    inputs = (provider_of("truth", job.inputs), "recommendations")
    if not all(input in datasets and datasets[input].fragments for input in inputs):
        return datasets
    given = {input: job.inputs[input].columns.get("list_id") for input in inputs}
    for name in (*map(plain, filter(None, given.values())), *_NAMES) if NONE not in given.values() else ():
        names = {input: plain(given[input] or name) for input in inputs}
        truth, lists = ({one: _column(one, names[input]) for one in datasets[input].sources} for input in inputs)
        if all(truth.values()) and any(lists.values()):
            if not all(lists.values()):
                having, lacking = (
                    max(lists, key=lambda one: bool(lists[one])),
                    min(lists, key=lambda one: bool(lists[one])),
                )
                raise InputError(
                    f"{lacking.name} has no column {lists[having]!r}, which ties the lists of {having.name} to their "
                    f"truth. Add it, or set {mapping('list_id', NONE)} in [{inputs[0]}] for one list for each user."
                )
            if not any(given.values()) and _names_rows(datasets[inputs[1]], name):
                continue
            return datasets | {input: _reading(datasets[input], names[input]) for input in inputs}
    return datasets | {inputs[0]: _reading(datasets[inputs[0]], None)}


def with_own_list_ids(spec: Input, events: Dataset) -> Dataset:
    """Without lists to go by: the events read the first such column that all their files have."""
    names = [plain(spec.columns["list_id"])] if "list_id" in spec.columns else _NAMES
    return _reading(events, next((name for name in names if all(_column(one, name) for one in events.sources)), None))


def _without_row_ids(job: Job, input: str, dataset: Dataset) -> Dataset:
    """An ad log has an `impression_id` for each item shown. The next likeliest column then names the lists."""
    first = dataset.sources[0]
    name = plain(first.columns.get("list_id", NONE))
    if name not in _NAMES or "list_id" in job.inputs[input].columns or not _names_rows(dataset, name):
        return dataset
    later = (one for one in _NAMES[_NAMES.index(name) + 1 :] if all(_column(own, one) for own in dataset.sources))
    return _without_row_ids(job, input, _reading(dataset, next(later, None)))


def _names_rows(dataset: Dataset, name: str) -> bool:
    """Whether each value has one row, although the rows have an order: several ranks, or scores."""
    first = dataset.sources[0]
    column = _column(first, name)
    if name in _NAMES[:2] or not column or first.has("items") or not (first.has("rank") or first.has_scores):
        return False
    if "user_id" not in first.columns or not dataset.fragments:
        return False
    ours = {name: first.columns[name] for name in ("user_id", *LABELS) if name in first.columns}
    if first_rows(dataset.fragments[0], ours | {"list_id": column}).is_duplicated().any():
        return False  # as nearly always
    alike = [
        one for one in dataset.fragments if one.source.columns == first.columns and _column(one.source, name) == column
    ]
    keys, rows = ["user_id", "column 0", *(label for label in LABELS if label != "list_id")], pl.DataFrame()
    for rows in some_users(alike, ["rank"], [column]):
        if rows.n_unique(keys) < len(rows):
            return False
    return (
        len(rows) > 0
        and rows["user_id"].n_unique() < len(rows)
        and (not first.has("rank") or rows["rank"].n_unique() > 1)
    )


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
        elif source.kind.has_several_lists and (date := _column(source, "date")):
            columns["date"], types["date"] = date, unused.pop(date)
        return replace(source, columns=columns, types=types, unused=unused)

    return dataset.with_sources(changed)
