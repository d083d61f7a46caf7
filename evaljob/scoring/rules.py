"""The rules for the awkward parts of real data. One that fires becomes a row of the `audit` table."""

from enum import Enum

from evaljob.notices import Notice


class Rule(Enum):
    """Each is stored under its name in lower case, with this level and message."""

    EMPTY_MODEL = "warning", "The model's files hold no rows for these users: it is scored on empty lists."
    GRADED_WITHOUT_THRESHOLD = (
        "warning",
        "Ratings are graded, yet every rating above 0 counts as relevant. Set `threshold` to say what is good.",
    )
    USERS_WITHOUT_LIST = (
        "warning",
        "Evaluated users, or with `list_id` their visits, that lack a list get an empty one.",
    )
    SHORT_LISTS = (
        "warning",
        "Most of the model's lists end before the largest cutoff, so it scores low there. Lower k, or list more items.",
    )
    REPEATED_ITEMS = "warning", "An item repeated in a list counts once, at its best place."
    MISSING_PREDICTIONS_DROPPED = "warning", "Rows without a prediction are left out, for all models."
    MISSING_PREDICTIONS_FILLED = "warning", "Rows without a prediction take the value of `missing`."
    ITEMS_OUTSIDE_CATALOGUE = (
        "warning",
        "Listed items that the catalogue lacks keep their positions, but add nothing to coverage or gini.",
    )
    STRAY_USERS = (
        "warning",
        "Users served by several models count in the summary, but not in the tests between those models.",
    )
    ROWS_DIFFER = (
        "warning",
        "These users have more rows under one model than under another, and each model is judged on its own. If all "
        "were meant to score the same rows, some are lost and the comparison is unfair: give the log a row_id.",
    )
    HOLDOUT_DIFFERS = "warning", "On some metrics, the holdout differs from the mean over folds by more than 5%."
    NO_ITEM_IN_PREVIOUS = (
        "warning",
        "No listed item is in any earlier list, so all count as new. Check that both use the same item ids.",
    )
    BASELINE_ABSENT = "warning", "The baseline is not among the models, so all pairs are tested."
    USERS_MISSING_A_MODEL = ("note", "Users who lack some model are left out of its tests, and of those of all models.")
    USERS_FILTERED = "note", "Users who do not pass [users] where, or are not in [users], are not evaluated."
    ITEMS_FILTERED = "note", "Items that do not pass [items] where, or are not in [items], are removed."
    SEEN_EXCLUDED = "note", "Items that the user had in train are removed."
    USERS_WITHOUT_RELEVANT = "note", "Users without a relevant item are not evaluated on lists."
    USERS_NOT_IN_TRUTH = "note", "The lists of users who are not in truth are not evaluated."
    LISTS_WITHOUT_RELEVANT = "note", "Lists with nothing relevant score 0."
    REPEATED_TRUTH = (
        "note",
        "A repeated pair counts once, as `repeats` says: by default its highest rating, and its latest for errors.",
    )
    TIED_SCORES = "note", "Lists with equal scores: accuracy is the mean over all their orders."
    TIED_SCORES_AS_TREC = "note", "Lists with equal scores: those are ordered by item id, descending as text."
    RANKS_FROM_ZERO = "note", "Ranks start at 0, and are shifted by one."
    RANK_GAPS = "note", "Lists whose ranks skip positions: the gaps stay empty."
    NO_EARLIER_LIST = "note", "Users without an earlier list have null temporal metrics."
    ITEMS_WITHOUT_FEATURES = "note", "Listed items without features are like no other item."
    PREDICTIONS_NOT_IN_TRUTH = "note", "Predictions for rows that truth lacks are not evaluated."
    MISSING_SCORES_FILLED = "note", "Null scores take the value of `missing`."
    ZERO_ACTUAL = "note", "Rows whose actual value is 0 are left out of mape."
    USERS_WITHOUT_ATTRIBUTES = "note", "Users missing from [users] form the segment (not in users)."

    def notice(self, input: str, model: str | None, count: int) -> Notice:
        level, message = self.value
        return Notice(input, self.name.lower(), message, "warning" if level == "warning" else "note", count, model)
