"""Which of a file's columns a job reads, and what it must be told where they leave a doubt."""

import re
from dataclasses import dataclass, field

import polars as pl

from evaljob.config import Truth
from evaljob.config.references import parse_reference
from evaljob.errors import InputError, examples, setting, unknown
from evaljob.inputs.columns.names import NONE, SCORE_LIKE, could_be, in_sql, is_known, mapping, match, plain
from evaljob.inputs.declared import provides
from evaljob.inputs.sources import FURTHER, SCORE, SCORE_BESIDE_RANK, SEGMENT, TAGS, JobInput
from evaljob.metrics.schemas import SCORED, TABLES
from evaljob.notices import Notice

_ARMS = {"arm", "variant", "treatment", "abgroup", "testgroup", "experimentgroup", "experimentarm"}
_IN_STRUCTS = ("item_id", "rank", "score")
_MEANINGS = {"rank": " for positions", "score": " if higher is better"}


@dataclass
class Choice:
    """The columns of one file, while each rule in turn requires or drops some."""

    job_input: JobInput
    schema: pl.Schema
    name: str  # of the file
    is_named: bool  # whether the caller gave its model a name
    found: dict[str, str]  # our name to theirs
    fields: dict[str, str] = field(default_factory=dict)  # to read from a list of structs, by our name
    rating: str | None = None  # SQL that is more than a column's name
    is_unrated: bool = False
    notices: list[Notice] = field(default_factory=list)

    @property
    def spare(self) -> list[str]:
        return [column for column in self.schema if column not in self.found.values()]

    @property
    def candidate(self) -> str:
        """For a hint: the one column whose meaning is open."""
        spare = [column for column in self.spare if not is_known(column)]
        return spare[0] if len(spare) == 1 else "your column"

    def is_given(self, ours: str) -> bool:
        return ours in self.job_input.spec.columns

    def require(self, *choices: str, candidate: str | None = None) -> None:
        if not self.found.keys() & choices:
            fixes = (mapping(ours, candidate or self.candidate) + _MEANINGS.get(ours, "") for ours in choices)
            raise InputError(
                f"{self.name} has no column {' or '.join(sorted(choices))}; it has {examples(self.schema, 12)}. "
                f"In [{self.job_input.input}], name yours: {', or '.join(fixes)}."
            )

    def drop(self, *unread: str) -> None:
        for column in {*unread} - {*self.job_input.kind.requires}:
            self.found.pop(column, None)
            self.fields.pop(column, None)

    def note(self, rule: str, message: str) -> None:
        self.notices.append(Notice(self.job_input.input, rule, message))


def choose_columns(job_input: JobInput, schema: pl.Schema, name: str, *, is_named: bool) -> Choice:
    """Refuses a file that lacks what the job must read."""
    spec, kind = job_input.spec, job_input.kind
    wanted = [ours for ours in kind.columns if ours != "model" or not job_input.is_wide]
    job, repeats = job_input.job, spec.repeats if isinstance(spec, Truth) else None
    is_timed = provides([job_input.input], "train") and any(parse_reference(one).needs_times for one in job.references)
    is_timed |= job_input.split is not None and job_input.split.by != "random"
    needs = {
        "features": job_input.features,
        "propensity": bool(job_input.metric_columns & {"propensity", "weight"}),
        "timestamp": is_timed
        or kind.is_split
        or ("rating" in wanted and (repeats == "latest" if repeats else job.predictions)),
        "list_id": kind.has_models,  # truth's depends on the lists', and is chosen in list_ids.py
    }
    given = {ours: NONE for ours in wanted if not needs.get(ours, True) and ours not in kind.requires} | spec.columns
    if job_input.is_wide:  # the models' columns are the only order
        given |= {ours: NONE for ours in ("rank", "score") if ours in wanted}
    if job_input.rating is not None:
        # A bare name keeps its column's type, and so its checks.
        sql = job_input.rating.strip()
        given["rating"] = next(
            (one for one in schema if in_sql(one) == (in_sql(sql) if sql.isidentifier() else sql)), NONE
        )
    in_structs = {
        plain(one.name) for dtype in schema.values() for one in getattr(getattr(dtype, "inner", None), "fields", ())
    }
    fields = {
        ours: given.pop(ours)
        for ours in _IN_STRUCTS
        if plain(given.get(ours, NONE)) in in_structs - {*map(plain, schema)}
    }
    choice = Choice(job_input, schema, name, is_named, match(job_input.input, schema.names(), wanted, given, name))
    if "items" in wanted:
        _lists(choice, fields)
    for column in (*kind.requires, *["features"] * ("features" in wanted and job_input.features)):
        choice.require(column)
    if is_timed:
        _time(choice)
    if "propensity" in wanted:
        _for_metrics(choice, is_weighted=bool(needs["propensity"]))
    if kind.has_several_lists:
        _log(choice)
    else:
        _list_ids(choice)
    if kind.has_arms:
        _arms(choice)
    if "rating" in wanted:
        _rating(choice)
    if "rating" in wanted and kind.has_models:
        _outcome(choice)
    if "prediction" in wanted:
        _predicted(choice)
    if kind.has_segments:
        _segments(choice)
    for column in job_input.tagged if kind.has_tags else ():
        if not _attribute(choice, TAGS, column):
            raise InputError(f"{name}: {unknown('column to group items by', column, schema)}")
    if not job_input.features:
        choice.drop("features")
    if kind.has_values and "seed" in choice.found and not choice.found.keys() & {"user_id", "fold"}:
        choice.found["user_id"] = choice.found.pop("seed")  # with one score for each training, those are the units
    return choice


def _time(choice: Choice) -> None:
    likely = [one for one in choice.spare if choice.schema[one].is_temporal()]
    likely += [one for one in choice.spare if re.search("(?i)time|date|day|_at$|^d[ts]$", one)]
    choice.require("timestamp", candidate=next(iter(likely), "your column"))


def _rating(choice: Choice) -> None:
    """From a column, from the job's SQL, or none: then every row is relevant."""
    spec, input, found = choice.job_input.spec, choice.job_input.input, choice.found
    assert isinstance(spec, Truth)
    is_set = choice.job_input.rating is not None or choice.is_given("rating")
    if "rating" in found and not is_set:
        if choice.schema[found["rating"]].is_temporal():  # `purchased` may say when
            choice.drop("rating")
        elif others := [one for one in choice.spare if could_be(input, one, "rating", {})]:
            message = f"The rating is {found['rating']!r}, not {examples(others)}. Set `rating` to choose."
            choice.note("unused_label", message)
    if "rating" not in found:
        choice.is_unrated = not is_set
        choice.rating = choice.job_input.rating or ("1" if spec.repeats == "sum" else None)
        found |= {"rating": choice.rating} if choice.rating else {}
    if "rating" in found:
        if spec.repeats == "latest":
            choice.require("timestamp")
    elif spec.threshold is not None:
        choice.require("rating")
    else:
        if not choice.job_input.kind.is_split:
            choice.drop("timestamp")
        if spec.repeats:
            choice.note("key_without_effect", "`repeats` has no effect: there are no ratings to choose among.")


def _outcome(choice: Choice) -> None:
    """Were every row of a log relevant, every model would be perfect."""
    if choice.is_unrated or "rating" not in choice.found:
        raise InputError(
            f"{choice.name} has no column rating; it has {examples(choice.schema, 12)}. In [{choice.job_input.input}], "
            f"say what came of each row, by a column or by SQL: {setting('rating', in_sql(choice.candidate))}."
        )


def _order(choice: Choice) -> None:
    """Of a rank and a score, keep the one that orders the lists."""
    if not choice.found.keys() & {"rank", "score"} and re.search("dist|loss|cost|error", plain(choice.candidate)):
        raise InputError(
            f"{choice.name} has no column rank or score. If the lowest {choice.candidate!r} is the best, add its "
            f"negative as a column `score`. If the highest is, set {mapping('score', choice.candidate)}."
        )
    if not (choice.is_given("rank") or choice.is_given("score")) and (
        others := [
            one
            for one in choice.spare
            if SCORE_LIKE.search(plain(one)) and not could_be(choice.job_input.input, one, "rating", {})
        ]
    ):
        choice.note("unused_score", f"Lists are not ordered by {examples(others)}. `columns` can name one as score.")
    is_position = re.search("rank|pos|order|place|slot", plain(choice.candidate))
    choice.require(*(("rank", "score") if is_position else ("score", "rank")))
    if not {"rank", "score"} <= choice.found.keys():
        return
    rank, score = (choice.fields.get(ours, choice.found[ours]) for ours in ("rank", "score"))
    if choice.is_given("rank"):
        choice.drop("score")
    elif choice.is_given("score"):
        choice.drop("rank")
    elif plain(rank) in ("rank", "ranks"):
        choice.note("rank_over_score", f"Lists are ordered by {rank!r}, not by {score!r}. `columns` can name either.")
        choice.drop("score")
    else:
        for names in (choice.found, choice.fields):
            names |= {SCORE_BESIDE_RANK: names.pop("score")} if "score" in names else {}


def _rows(choice: Choice) -> None:
    """One for each item of a list."""
    if "items" in choice.found and "item_id" not in choice.found:
        theirs = choice.found["items"]
        raise InputError(
            f"{choice.name}: column {theirs!r} is {choice.schema[theirs]}. Give one row for each item, with "
            "item_id and rank or score, or lists in Parquet or JSON Lines."
        )
    choice.drop("items")
    choice.require("item_id")
    _order(choice)


def _lists(choice: Choice, given_fields: dict[str, str]) -> None:
    """As rows, or as a list column. Its ranks or scores lie in its structs, or in a list beside it."""
    found, schema = choice.found, choice.schema
    lists = {plain(column): column for column, dtype in schema.items() if dtype in (pl.List, pl.Array)}
    items = next((found[ours] for ours in ("item_id", "items") if found.get(ours) in lists.values()), None)
    if items is None:
        _rows(choice)
        return
    choice.drop("item_id")
    found["items"], fields = items, {}
    if isinstance(inner := getattr(schema[items], "inner", None), pl.Struct):
        fields = match(choice.job_input.input, list(inner.to_schema()), _IN_STRUCTS, given_fields, choice.name)
        if "item_id" not in fields:
            fix = mapping("item_id", "your field")
            raise InputError(f"{choice.name}: the structs in {items!r} have no field item_id. Name yours: {fix}.")
        choice.fields["items"] = fields["item_id"]
    for ours in ("rank", "score"):
        theirs = found.pop(ours, None)
        if choice.job_input.spec.columns.get(ours) == NONE:
            continue
        if ours not in given_fields and (beside := theirs if theirs in lists.values() else lists.get(f"{ours}s")):
            found[ours] = beside
        elif ours in fields:
            found[ours], choice.fields[ours] = items, fields[ours]
    if found.keys() & {"rank", "score"}:
        _order(choice)


def _list_ids(choice: Choice) -> None:
    if ("score" not in choice.found or "items" in choice.found) and not choice.is_given("list_id"):
        choice.drop("list_id")  # the ranks or rows of a user's two lists clash, and are refused without it


def _for_metrics(choice: Choice, *, is_weighted: bool) -> None:
    """The columns of truth or a log that are read only if a metric names them."""
    if is_weighted:
        choice.require("propensity")
    else:
        choice.drop("propensity")
    for metric, name in ((one, name) for one in choice.job_input.metrics for name in sorted(one.further)):
        if name not in choice.schema:
            known = [*TABLES[metric.table].columns, *TABLES[metric.table].user_columns, *choice.schema]
            raise InputError(f"{choice.name}: {unknown(f'column in the metric {metric.name}:', name, known)}")
        choice.found[FURTHER + name] = name


def _log(choice: Choice) -> None:
    """Only what the job's metrics read, so that a log needs no order, items or scores unless they do."""
    job, found, metrics = choice.job_input.job, choice.found, choice.job_input.metrics
    assert job.log is not None
    has_lists = not all(metric.is_of_rows for metric in metrics)
    if job.log.models and choice.is_named:
        raise InputError("The log has `models`, so its columns name them. Give one frame or path, not one by model.")
    for model in job.log.models:
        if model not in choice.schema:
            raise InputError(f"{choice.name}: {unknown('column in [log] models', model, choice.schema)}")
        found[SCORE + model] = model
    if not job.log.models and choice.job_input.metric_columns & SCORED:
        choice.require("score")
        found[SCORE] = found["score"]
    if not has_lists:
        choice.drop("rank", "score", "date")
    elif not job.log.models:
        _order(choice)
    chooses_items = job.exclude or job.slices or (job.items and job.items.where)
    if chooses_items or any(metric.needs_items for metric in metrics) or (has_lists and job.ties == "trec"):
        choice.require("item_id")
    elif not has_lists and not job.train:
        choice.drop("item_id")
    choice.drop("date" if "list_id" in found else "list_id")
    _unit(choice, is_grouped=has_lists or "won" in choice.job_input.metric_columns)
    if not has_lists:
        choice.drop("list_id")
    if SCORE not in found:  # only a long log's scores can be of different rows
        choice.drop("row_id")


def _unit(choice: Choice, *, is_grouped: bool) -> None:
    """Of a log's tests: the user, else the list, else the row."""
    found, job = choice.found, choice.job_input.job
    if job.segments or job.train or (job.users and job.users.where):
        choice.require("user_id")
    if is_grouped:
        choice.require("user_id", "list_id")
    if "seed" in found:  # or each seed's copy of a row would count as new evidence
        choice.require("user_id", "list_id", "row_id")
    if "user_id" in found:
        return
    ours = next((one for one in ("list_id", "row_id") if one in found), None)
    found |= {"user_id": found.pop(ours)} if ours else {}
    if not choice.is_given("user_id"):
        message = (
            f"There is no user_id, so the tests take each {'list' if ours == 'list_id' else 'row'} to be independent. "
            f"If a user has several, intervals are too narrow: set {mapping('user_id', choice.candidate)}. "
            f"If not, set {mapping('user_id', NONE)}."
        )
        could_be_users = any(not is_known(one) and not choice.schema[one].is_float() for one in choice.spare)
        choice.notices.append(Notice("log", "no_users", message, "warning" if could_be_users else "note"))


def _arms(choice: Choice) -> None:
    """An A/B table whose arms nothing names would be read as one model."""
    if choice.is_named or "model" in choice.found or choice.is_given("model") or choice.job_input.is_wide:
        return
    if arms := [column for column in choice.spare if plain(column) in _ARMS]:
        raise InputError(
            f"{choice.name} has no column model. If {arms[0]!r} names the arms to compare, set "
            f"{mapping('model', arms[0])} in [{choice.job_input.input}]. If the file is one model's, set "
            f"{mapping('model', NONE)}."
        )


def _predicted(choice: Choice) -> None:
    """Predictions are joined to truth by user and item, or bring their own `actual`."""
    found, has_truth = choice.found, provides(choice.job_input.job.inputs, "truth")
    if "user_id" in found and "item_id" in found:
        choice.drop("row_id")
    elif "actual" not in found:
        choice.require("user_id" if has_truth and "row_id" not in found else "actual")
        choice.require("item_id")
    else:  # each row is its own unit
        if "row_id" not in found and "user_id" in found:
            choice.require("item_id", "row_id")
        choice.drop("user_id", "item_id")
        found |= {"user_id": found.pop("row_id")} if "row_id" in found else {}
    if not has_truth:
        choice.require("actual")


def _attribute(choice: Choice, prefix: str, name: str) -> bool:
    """Chooses a column that the job names, if the file has it."""
    if theirs := [column for column in choice.schema if plain(column) == plain(name)]:
        choice.found[prefix + name] = name if name in theirs else theirs[0]
    return bool(theirs)


def _segments(choice: Choice) -> None:
    job = choice.job_input.job
    for segment in (name for name in job.segments if name != "activity" or not provides(job.inputs, "train")):
        if not _attribute(choice, SEGMENT, segment) and segment != "activity":
            raise InputError(f"{choice.name}: {unknown('segment column', segment, choice.schema)}")
