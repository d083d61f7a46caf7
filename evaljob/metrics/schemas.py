"""The tables that a metric can read, and what their columns mean."""

from dataclasses import dataclass, field
from typing import Literal

TableName = Literal["hits", "relevant", "list", "ratings", "impressions", "exposure", "scores"]


@dataclass(frozen=True)
class Schema:
    rows: str
    needs: tuple[str, ...]
    columns: dict[str, str]
    user_columns: dict[str, str] = field(default_factory=dict)


_K = "The cutoff; without one, the list's last position, or 1 if it is empty"
_RELEVANT = "The number of the user's relevant items"
_LISTS = ("truth", "recommendations")

TABLES: dict[str, Schema] = {
    "hits": Schema(
        "One row for each of the first k positions that may hold a relevant item. Among equal scores, a column "
        "is its exact mean over their orders. Without rows, a sum is 0, as is an aggregate that would be null.",
        _LISTS,
        {
            "position": "From 1",
            "hit": "The chance that the item here is relevant",
            "gain": "hit × the item's rating",
            "exponential_gain": "hit × (2^rating − 1)",
            "hits_so_far": "Given a hit here, the hits up to and including it",
            "first_hit": "The chance that the user's first hit is here",
            "unexpected_hit": "hit, leaving out the k most popular items",
            "propensity": "The item's chance of having been seen, from truth or the log; not times hit",
        },
        {
            "k": _K,
            "relevant": _RELEVANT,
            "judged": "The share of the items in the first k positions that truth has a row for; 0 without items",
            "preferred": "The sum that bpref divides by R, over the whole list",
            "cascade": "The value of err",
        },
    ),
    "relevant": Schema(
        "One row for each relevant item. The items that the first k positions leave out are tied below them.",
        (*_LISTS, "catalogue"),
        {"position": "From 1; among ties, the mean position", "gain": "The item's rating, 1 without ratings"},
        {"relevant": _RELEVANT, "catalogue": "The number of items in any input; in a log, in the list"},
    ),
    "list": Schema(
        "One row for each item in the first k positions; equal scores are cut by item id. A user without rows is null.",
        _LISTS,
        {
            "position": "From 1",
            "item_id": "The item",
            "item_users": "The number of train users who had the item",
            "train_users": "The number of users in train",
            "popularity_rank": "1 for the item with the most train users, equal ones by id; infinite if not in train",
            "train_items": "The number of items in train",
            "seen": "Whether the user had the item in train",
            "in_latest": "Whether the item is in the user's latest earlier top k; null without an earlier list",
            "in_earlier": "Whether the item is in any of the user's earlier top k; null without an earlier list",
            "in_baseline": "1 if the baseline's top k holds the item, else 0; the mean over the baseline's seeds",
        },
        {
            "k": _K,
            "listed": "The number of rows",
            "similarity": "Σ cosine similarity over the rows' unordered pairs",
            "divergence": "The value of miscalibration, which alone can read it",
        },
    ),
    "ratings": Schema(
        "One row for each truth row, whatever the threshold. Above means strictly higher, for the same user.",
        ("predictions",),
        {
            "actual": "The true rating",
            "prediction": "The predicted rating",
            "centred_actual": "actual less one constant near its mean, for sums of squares that do not cancel",
            "predicted_above": "The items predicted above this one",
            "predicted_ties": "The items with this prediction, itself included",
            "truly_above": "The items rated above this one",
            "true_ties": "The items with this rating, itself included",
            "concordant": "The items predicted above this one and rated above it",
            "discordant": "The items predicted above this one and rated below it",
            "top_weight": "The mean of 1 / (position − 1) over the positions of its predicted tie; 0 at the top",
        },
        {"rated": "The number of rows"},
    ),
    "impressions": Schema(
        "One row for each row of a log, also if its item repeats. Without users, the list or the row stands for one.",
        ("log",),
        {
            "rating": "What came of the row",
            "positive": "1 if the row is relevant, else 0",
            "score": "The model's score",
            "probability": "The same, but refused outside [0, 1]",
            "propensity": "The chance that the logging policy gave this item at this place",
            "weight": "probability / propensity",
            "won": "The share of the user's negative rows that a positive row outscores, a tie counting ½; 0 on a "
            "negative row. A metric that reads it leaves out users with one kind of row",
        },
        {"rows": "The number of rows", "positives": "The number of positive rows"},
    ),
    "exposure": Schema(
        "One row for each item that is in the catalogue or in an evaluated user's first k positions, for all users "
        "together. The metric is a plain aggregate of it, and has no per-user value.",
        _LISTS,
        {
            "exposure": "The number of lists that hold the item",
            "in_catalogue": "Whether the catalogue holds it",
            "k": "The cutoff",
            "users": "The number of evaluated users (in a log, of lists)",
            "lists": "How many of them have an item in the first k positions",
            "full_lists": "How many of them have k items",
        },
    ),
}

FLAGS = frozenset({"seen", "in_latest", "in_earlier", "in_catalogue"})  # the Boolean columns
# Those of `impressions` that rest on all users' rows. No shard has them, so they are for the built-in metrics alone.
PLACEMENT, PRECISION, BIN_GAP = "whole:placement", "whole:precision", "whole:bin_gap"
OF_WHOLE_LOG = frozenset({PLACEMENT, PRECISION, BIN_GAP})
SCORED = OF_WHOLE_LOG | {"score", "probability", "weight", "won"}  # those of `impressions` that need a model's score
LABELLED = frozenset({"positive", "positives", "won", BIN_GAP})  # and those that depend on the threshold
OF_JUDGMENTS = frozenset({"judged", "preferred"})  # those of `hits` that read truth's other rows too

# The input behind a column; "catalogue" is [items], else [train] with [truth].
COLUMN_NEEDS = {
    **dict.fromkeys(("item_users", "train_users", "popularity_rank", "train_items", "seen", "unexpected_hit"), "train"),
    **dict.fromkeys(("in_latest", "in_earlier"), "previous"),
    "similarity": "items",
    "divergence": "train",
    "in_catalogue": "catalogue",
}
