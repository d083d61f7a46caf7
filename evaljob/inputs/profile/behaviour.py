"""Names only suggest what a column of lists means. A sample of the rows must agree, unless `columns` settles it."""

import itertools
import re
from collections import Counter

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.grouping import grouped
from evaljob.inputs.columns.names import NONE, SCORE_LIKE, in_sql, is_text, mapping, plain
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.inputs.profile.samples import first_rows, some_users
from evaljob.inputs.sources import LABELS, Source

_REQUEST = re.compile(
    r"(search|srch|query|q|request|req|impression|recommendation|rec|ranking|pageview|auction|visit)(uu)?id"
    r"|query|request|impression|session|slate"
)
_RUN = re.compile(r"model(version|id)|(run|experiment)(id|name)?|epoch|checkpoint")
_DAY = re.compile(r"dt|ds|day|(snapshot|run|batch|partition|event|log|request)(date|day)")
_MOST_ROWS = 2_000_000  # that are searched for signs of several lists


def refuse_misread(dataset: Dataset, given: dict[str, str], *, has_lists: bool) -> None:
    """`given` is the job's `columns` table, and `has_lists` says whether any metric is of lists."""
    fragments = [
        one for one in dataset.fragments if "list" in one.source.kind.serves and "user_id" in one.source.columns
    ]
    if "model" not in given:
        _refuse_misspelt_model(dataset)
        if all(map(_has_model_by_alias, dataset.sources)):
            _refuse_sources_as_models(dataset, fragments)
    if "seed" not in given:
        _refuse_items_as_seeds(dataset, [one for one in fragments if "seed" in one.source.columns])
    for alike in grouped(fragments, lambda one: (*one.source.columns.items(), *one.source.unused)).values():
        source = alike[0].source
        if source.has("items"):
            if not given.keys() & {"rank", "score"} and not source.has("rank") and not source.has("score"):
                _refuse_unordered(alike[0])
        elif "rank" in source.columns and "rank" not in given:
            _refuse_row_numbers(alike[0])
        elif source.has_scores and has_lists and "list_id" not in given:  # with ranks, a user's two lists clash
            _refuse_merged_lists(alike)


def _refuse_misspelt_model(dataset: Dataset) -> None:
    models = sorted({training.model for training in dataset.profile.trainings})
    for source in [source for source in dataset.sources if "model" in source.columns][:1]:
        for alike in grouped(models, lambda model: model.strip().casefold()).values():
            if len(alike) > 1:
                raise InputError(
                    f"[{source.input}] has the models {examples(alike)}, which differ only in case or blanks. Spell "
                    f"them alike. If each is a model, set {mapping('model', source.columns['model'])}."
                )


def _has_model_by_alias(source: Source) -> bool:
    return not plain(source.columns.get("model", "model")).startswith("model")


def _places(fragments: list[Fragment]) -> list[str]:
    """What two models or trainings have in common, and the parts of one have not."""
    is_ranked = all("rank" in one.source.columns and not one.source.is_list("rank") for one in fragments)
    return ["user_id", *["rank"] * is_ranked]


def _refuse_sources_as_models(dataset: Dataset, fragments: list[Fragment]) -> None:
    """A hybrid's `algorithm` says where each item came from."""
    if not fragments or len({training.model for training in dataset.profile.trainings}) < 2:
        return
    source, places, rows = fragments[0].source, _places(fragments), None

    def is_shared(rows: pl.DataFrame, keys: list[str]) -> bool:
        return rows.select((pl.col("model").n_unique().over(*keys, "list_id", "date") > 1).any()).item() is True

    for rows in some_users(fragments, places):
        if is_shared(rows, places) or (source.kind.has_arms and not is_shared(rows, ["user_id"])):
            return
    if rows is not None:
        theirs = source.columns["model"]
        raise InputError(
            f"{source.name}: the values of {theirs!r} divide the {' and '.join(places)} values between them, as parts "
            f"of one model do. If it is one model, set {mapping('model', NONE)} in [{source.input}]. If each is a "
            f"model, set {mapping('model', theirs)}."
        )


def _refuse_items_as_seeds(dataset: Dataset, fragments: list[Fragment]) -> None:
    """In item-to-item lists, `seed` is the item that led to a row. Trainings would each have the same users."""
    seeds = Counter(training.model for training in dataset.profile.trainings if training.seed)
    if not fragments or max(seeds.values(), default=0) < 2:
        return
    source, places, found = fragments[0].source, _places(fragments), pl.DataFrame()
    own, wanted = pl.col("seed").n_unique(), pl.col("model").fill_null("").replace_strict(seeds, default=0)
    is_training = 2 * own > wanted.first()
    if has_scores := "rank" not in places and not any(one.source.has("items") for one in fragments):
        is_training &= pl.len() > pl.min_horizontal(own, pl.col("item_id").n_unique())  # not a seed for each row
    for rows in some_users(fragments, [*places, *["item_id"] * has_scores]):
        found = rows.filter(wanted > 1).group_by("model", *places).agg(is_training=is_training)
        if found["is_training"].any():
            return
    if len(found):
        raise InputError(
            f"{source.name}: the values of {source.columns['seed']!r} divide the rows between them, where repeated "
            f"trainings would each list the same users. If it marks no training, set {mapping('seed', NONE)} in "
            f"[{source.input}]. If it does, name it as seed in `columns`."
        )


def _refuse_merged_lists(fragments: list[Fragment]) -> None:
    """An unused column cuts a user's rows into lists: it is named so, or the items repeat from one to the next."""
    source, is_log = fragments[0].source, fragments[0].source.kind.has_several_lists
    spare = [
        name for name, dtype in source.unused.items() if is_text(dtype) or dtype.is_numeric() or dtype.is_temporal()
    ]
    kinds = [_REQUEST, _RUN, *[_DAY] * (not source.has("list_id"))]
    named = [name for name in spare if any(kind.fullmatch(plain(name)) for kind in kinds)]
    owner, most = ["user_id", *LABELS], max(_MOST_ROWS // max(one.rows for one in fragments), 2)

    def sample(names: list[str]) -> pl.DataFrame:
        return [pl.DataFrame(), *itertools.islice(some_users(fragments, ["item_id"], names), most)][-1]

    names = named
    if spare and not is_log and len(rows := sample([])) and rows.n_unique([*owner, "item_id"]) <= len(rows) * 3 / 4:
        names = list(dict.fromkeys(named + spare))
    if not names or (rows := sample(names)).is_empty():
        return
    for at, name in enumerate(names):
        keys = [*owner, column := f"column {at}"]
        explained = rows.n_unique([*keys, "item_id"]) - rows.n_unique([*owner, "item_id"])
        has_lists = rows.n_unique(owner) < rows.n_unique(keys) <= len(rows) / 2
        if has_lists and (name in named or explained >= len(rows) / 4):
            value = str(rows[column].max()).replace("'", "''")
            fix = f"to compare them as models, set {mapping('model', name)}"
            if not is_log:
                fix += "; to choose one, set " + source.filter_hint(f"{in_sql(name)} = '{value}'")
            elif not _RUN.fullmatch(plain(name)):
                fix = f"to score each on its own, set {mapping('list_id', name)}"
            raise InputError(
                f"{source.name}: a user's rows lie under several values of {name!r}, which look like several lists. "
                f"In [{source.input}], {fix}. If they are one list, set "
                f"{mapping('list_id', source.columns.get('list_id', NONE))}."
            )


def _refuse_row_numbers(fragment: Fragment) -> None:
    source = fragment.source
    rows = first_rows(fragment, {name: source.columns[name] for name in ("user_id", "rank")})
    ranks = rows["rank"].cast(pl.Float64, strict=False) if rows["rank"].dtype.is_numeric() else pl.Series([0, 0])
    if 5 <= rows["user_id"].n_unique() < len(rows) and not ranks.has_nulls() and (ranks.sort().diff() == 1).all():
        raise InputError(
            f"{source.name}: column {source.columns['rank']!r} counts on from one user to the next, as row numbers do. "
            f"Start each user's ranks at 1, or order by a score with {mapping('rank', NONE)} in [{source.input}]."
        )


def _refuse_unordered(fragment: Fragment) -> None:
    """Lists are taken in their own order, so what looks like their scores must fall along them."""
    source, items = fragment.source, fragment.source.columns["items"]
    lists = {
        name: name
        for name, dtype in source.unused.items()
        if dtype in (pl.List, pl.Array) and SCORE_LIKE.search(plain(name))
    }
    if not lists and not source.fields:
        return
    rows = first_rows(fragment.part(0, min(fragment.rows, 200)), lists | {items: items}).with_row_index("row number")
    for column in (*lists, items):
        values = rows.select("row number", column).explode(column)
        values = values.unnest(column) if values[column].dtype == pl.Struct else values
        for name, dtype in values.schema.items():
            rises = (pl.col(name) > pl.col(name).shift()).over("row number").any()
            if dtype.is_float() and SCORE_LIKE.search(plain(name)) and values.select(rises).item():
                raise InputError(
                    f"{source.name}: the lists in {items!r} are not in the order of {name!r}. In [{source.input}], set "
                    f"{mapping('score', name)} to order them by it, or {mapping('score', NONE)} to keep their order."
                )
