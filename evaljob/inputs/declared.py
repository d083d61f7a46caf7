"""Every input, declared once, and the other names of its columns. Listing, reading and sharding follow from these.

A new input of users' rows needs its key in `config.model.Job`, an entry here, and the scoring that reads it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

# Other names for our columns, in any input. Only names with one meaning belong here: a wrong guess gives a wrong
# number, a missing one only a message.
ALIASES = {
    "user_id": "user uid customer_id member_id visitor_id query_id qid topic_id",
    "item_id": "item iid movie_id product_id article_id book_id song_id track_id video_id doc_id document_id docno",
    "model": "model_name algorithm algo recommender",
    "rank": "position",
    "rating": "ratings relevance stars",
    "timestamp": "time ts datetime event_time unix_time unix_timestamp",
    "fold": "fold_id",
    "seed": "random_seed random_state",
    "prediction": "predicted pred y_pred predicted_rating est",
    "actual": "y_true true_rating actual_rating r_ui",
    "list_id": "slate_id",
    "propensity": "propensity_score pscore",
    "features": "genres tags embedding",
    "items": "item_ids recommendations recs recommended_items",
}
_SCORES = "prediction predicted_rating predicted_score"
_REQUESTS = "| request_id | impression_id | session_id"
_OUTCOMES = "relevant click clicked like liked purchase purchased bought converted conversion watched viewed positive"
_GRADES = "grade judgment judgement qrel relevance_score target reward outcome overall " + " ".join(
    verb + outcome for outcome in _OUTCOMES.split() for verb in ("", "is_", "has_", "was_")
)
_LIST_COLUMNS = ("model", "seed", "user_id", "item_id", "items", "rank", "score", "fold", "date")
_LIST_TABLES = ("hits", "relevant", "list", "exposure")


@dataclass(frozen=True)
class InputKind:
    """Its columns bring their own rules, in `columns/choice.py`: with `rating`, for one, come truth's."""

    columns: tuple[str, ...]
    requires: tuple[str, ...] = ()  # of every file
    aliases: dict[str, str] = field(default_factory=dict)  # names after a | count only for want of those before it
    serves: tuple[str, ...] = ()  # the metric tables that its models are scored on
    stands_in_for: tuple[str, ...] = ()  # for a metric that needs those inputs
    excludes: tuple[str, ...] = ()  # further inputs that a job cannot have beside it
    history_of: str | None = None  # the input whose models it shows on earlier days; it may lack some models or folds
    trec: Literal["qrels", "run"] | None = None
    has_evaluated_users: bool = False  # if several inputs do, the first
    is_split: bool = False  # [split] divides its rows among the inputs that it stands in for
    has_arms: bool = False  # its models may each have users of their own
    has_several_lists: bool = False  # for one user and model
    has_segments: bool = False  # the job's `segments` name further columns
    has_tags: bool = False  # `slices` and the metrics' `by` name further columns
    has_values: bool = False  # its other columns are metrics that were computed elsewhere
    is_read_by_model: bool = False  # a shard reads a few models at a time, and a model may have no rows
    is_read_on_demand: bool = False  # a shard may never read it

    @property
    def has_models(self) -> bool:
        return "model" in self.columns

    @property
    def is_sharded(self) -> bool:
        """By user. Otherwise it is read whole, once."""
        return "user_id" in self.columns


DECLARED = {
    "truth": InputKind(
        ("user_id", "item_id", "rating", "timestamp", "list_id", "fold", "propensity"),
        requires=("user_id", "item_id"),
        aliases={"rating": f"label rel | score {_GRADES}"},
        trec="qrels",
        has_evaluated_users=True,
    ),
    "events": InputKind(
        ("user_id", "item_id", "rating", "timestamp", "list_id", "propensity"),
        requires=("user_id", "item_id"),
        aliases={"rating": f"label rel | score {_GRADES}", "timestamp": "| event_timestamp"},
        stands_in_for=("truth", "train"),
        has_evaluated_users=True,
        is_split=True,
    ),
    "recommendations": InputKind(
        (*_LIST_COLUMNS, "list_id"),
        requires=("user_id",),
        aliases={"score": _SCORES, "list_id": _REQUESTS},
        serves=_LIST_TABLES,
        trec="run",
        is_read_by_model=True,
    ),
    "predictions": InputKind(
        ("model", "seed", "user_id", "item_id", "row_id", "prediction", "actual", "fold"),
        requires=("prediction",),
        serves=("ratings",),
        has_evaluated_users=True,
    ),
    "train": InputKind(
        ("user_id", "item_id", "timestamp", "fold"), ("user_id", "item_id"), trec="qrels", is_read_on_demand=True
    ),
    "items": InputKind(("item_id", "features"), requires=("item_id",), has_tags=True),
    "users": InputKind(("user_id",), requires=("user_id",), has_segments=True, is_read_on_demand=True),
    "previous": InputKind(
        _LIST_COLUMNS,
        requires=("date", "user_id"),
        aliases={"score": _SCORES},
        history_of="recommendations",
        trec="run",
        is_read_by_model=True,
        is_read_on_demand=True,
    ),
    "log": InputKind(
        (*(one for one in _LIST_COLUMNS if one != "items"), "rating", "list_id", "row_id", "timestamp", "propensity"),
        aliases={"score": _SCORES, "list_id": _REQUESTS, "rating": f"| label rel {_GRADES}"},
        serves=(*_LIST_TABLES, "impressions"),
        stands_in_for=("truth", "recommendations"),
        excludes=("predictions", "events"),
        has_evaluated_users=True,
        has_arms=True,
        has_several_lists=True,
    ),
    "scores": InputKind(
        ("model", "seed", "user_id", "fold"),
        aliases={"model": "system", "user_id": "topic"},
        serves=("scores",),
        excludes=("truth", "events", "recommendations", "predictions", "log"),
        has_evaluated_users=True,
        has_arms=True,
        has_values=True,
    ),
}


def provider_of(need: str, inputs: Iterable[str]) -> str:
    """The one among a job's inputs that stands in for the needed one, else that itself."""
    return next((name for name in inputs if name in DECLARED and need in DECLARED[name].stands_in_for), need)


def provides(inputs: Collection[str], need: str) -> bool:
    return provider_of(need, inputs) in inputs
