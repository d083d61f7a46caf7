"""Which segments each user is in."""

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import SEGMENT
from evaljob.kernels.indexes import index_in, take
from evaljob.plan.evaluation import ABSENT, ACTIVITY, NULL
from evaljob.scoring.context import Context
from evaljob.scoring.rules import Rule


def segments_of(users: pl.Series, context: Context) -> list[pl.Series]:
    """For each entry of `segments` in the job, each user's number in EvaluationPlan.segments."""
    plan, found = context.plan, []
    attributes = _attributes(users, context) if "users" in plan.inputs else pl.DataFrame()
    for column in dict.fromkeys(plan.job.segments):
        values = attributes[SEGMENT + column] if SEGMENT + column in attributes else _activity(users, context)
        numbers = {one.value: at for at, one in enumerate(plan.segments) if one.column == column and not one.is_slice}
        found.append(values.replace_strict(numbers, return_dtype=pl.Int16))
    return found


def _attributes(users: pl.Series, context: Context) -> pl.DataFrame:
    rows = context.attributes.clone()
    if rows["user_id"].n_unique() < rows.height:
        rows = rows.unique()
        if len(repeated := rows["user_id"].filter(rows["user_id"].is_duplicated()).unique().sort()):
            raise InputError(
                f"{context.shard.files('users')}: at least {counted(len(repeated), 'user')} with rows that disagree, "
                f"such as {examples(repeated)}. Give each user one row, or choose one with `where`."
            )
    index = index_in(rows.drop_in_place("user_id"), users)
    context.absent_users.append(users.filter(index.is_null()))
    context.audit.fired[Rule.USERS_WITHOUT_ATTRIBUTES, "users", None] = pl.concat(context.absent_users).n_unique()
    return pl.DataFrame([take(column.fill_null(NULL), index).fill_null(ABSENT) for column in rows])


def _activity(users: pl.Series, context: Context) -> pl.Series:
    context.expect_in_train(users)
    items = context.train.items_of(users).fill_null(0)
    return pl.Series(ACTIVITY).gather((items > 0).cast(pl.UInt8) + (items > context.catalogue.typical_activity))
