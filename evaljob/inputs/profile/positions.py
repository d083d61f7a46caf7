"""What only a whole input shows of its lists: where their ranks start, and whether an item such as −1 is padding."""

from collections import Counter

import polars as pl

from evaljob.errors import InputError, counted
from evaljob.inputs import read, scanning
from evaljob.inputs.columns.names import in_sql, is_text
from evaljob.inputs.columns.values import spelt_numbers
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.profile.samples import GLIMPSE
from evaljob.inputs.sources import Source, Training
from evaljob.notices import Notice

_MOST = 0.9  # rows of rank 0 for each of rank 1, in lists that start at 0: some may have lost their first item


def _items_of(source: Source) -> str:
    return "items" if "items" in source.columns else "item_id"


def holds_lists(source: Source) -> bool:
    return any(map(source.has, ("items", "rank", "score")))


def _select(fragment: Fragment, names: list[str], is_wanted: pl.Expr) -> pl.DataFrame:
    """With the labels that name their training. A list column gives a row for each item."""
    source = fragment.source
    rows = scanning.scan(fragment, [*names, *(name for name in ("model", "seed") if name in source.columns)])
    rows = read.exploded(fragment, rows, names) if "items" in source.columns else rows
    return scanning.collect(fragment, rows.filter(is_wanted))


def _by_training(fragment: Fragment, rows: pl.DataFrame) -> Counter[Training]:
    sizes = read.labelled(fragment, rows, ["model", "seed"]).group_by(pl.all()).len()
    return Counter({Training(model, seed): size for model, seed, size in sizes.rows()})


def may_start_at_zero(fragment: Fragment) -> bool:
    source = fragment.source
    return "rank" in source.columns and not (
        source.types["rank"].is_numeric() and fragment.ranges.get("rank", [0])[0] > 0
    )


def add_first_ranks(profile: InputProfile, fragment: Fragment) -> None:
    source, items = fragment.source, _items_of(fragment.source)
    rank = pl.col("rank").cast(pl.String).str.strip_chars() if is_text(source.types["rank"]) else pl.col("rank")
    rank = rank.cast(pl.Float64, strict=False)
    if fragment.may_be_padded and not source.is_list("rank"):
        rows = _select(fragment, ["rank", items], (rank <= 1) & ~read.is_padding(pl.col(items), source.types[items]))
    else:
        rows = _select(fragment, ["rank"], rank <= 1)
    profile.rank_zero += _by_training(fragment, rows.filter(rank == 0))
    profile.rank_one += _by_training(fragment, rows.filter(rank == 1))


def refuse_mixed_starts(sources: list[Source], profile: InputProfile) -> None:
    """Some of a model's lists start at 0 and others at 1."""
    at_zero, at_one = profile.rank_zero, profile.rank_one
    for training in sorted(at_zero, key=str):
        if at_zero[training] < _MOST * at_one[training]:
            ranked = [one for one in sources if "rank" in one.columns]
            source = next((one for one in ranked if one.labels.get("model") == training.model), ranked[0])
            where = source.filter_hint(f"{in_sql(source.columns['rank'])} > 0")
            fix = "remove them" if source.is_list("rank") else f"set {where}"
            raise InputError(
                f"{source.name}: model {training} has {counted(at_zero[training], 'row')} of rank 0, but "
                f"{at_one[training]:,} of rank 1, so its lists do not all start at 0. Write all ranks from 1. "
                f"If the rows of rank 0 are strays, {fix}."
            )


def has_text_items(fragment: Fragment) -> bool:
    return is_text(fragment.source.types.get(_items_of(fragment.source), pl.Null()))


def may_be_padded(fragments: list[Fragment]) -> bool:
    """By the footers. A token such as [PAD] may lie between their bounds, so each input's first rows are read too."""
    lists = [fragment for fragment in fragments if holds_lists(fragment.source)]
    firsts = {one.source.input: one for one in reversed(lists) if has_text_items(one)}.values()
    heads = (one.part(0, min(one.rows, one.rows * GLIMPSE // max(one.weight, 1) + 20)) for one in firsts)
    return any(one.may_be_padded for one in lists) or any(len(_padding(head, [])) for head in heads)


def _padding(fragment: Fragment, beside: list[str]) -> pl.DataFrame:
    items = _items_of(fragment.source)
    return _select(fragment, [items, *beside], read.is_padding(pl.col(items), fragment.source.types[items]))


def add_padding(profile: InputProfile, fragment: Fragment) -> None:
    """The rows of item −1 in lists, and whether any other row shows it to be a real item."""
    source, items = fragment.source, _items_of(fragment.source)
    if items not in source.columns:
        return
    rated = ["rating"] * (holds_lists(source) and "rating" in source.columns)
    rows = _padding(fragment, rated)
    if holds_lists(source):
        profile.padding += _by_training(fragment, rows)
    if not holds_lists(source) or (rated and (spelt_numbers(rows["rating"], nan=True).fill_nan(0) > 0).any()):
        profile.has_item_minus_one |= not rows.is_empty()


def padding_notices(input: str, profile: InputProfile) -> list[Notice]:
    rows = Counter[str]()
    for training, count in profile.padding.items():
        rows[training.model] += count
    message = "An item such as -1 or [PAD], which no other input holds, is padding, and is dropped from the lists."
    return [Notice(input, "padding", message, number=rows[model], model=model) for model in sorted(rows, key=str)]
