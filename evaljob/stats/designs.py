"""The tests by name, and which of them fit each design."""

from dataclasses import dataclass
from typing import Literal

from evaljob.errors import InputError

Kind = Literal["paired", "independent", "folds"]

PAIRWISE = (
    *("paired_t", "welch_t", "student_t", "corrected_t"),
    *("sign", "wilcoxon", "mann_whitney", "randomization", "tukey", "dunn"),
)
OMNIBUS = ("rm_anova", "corrected_anova", "welch_anova", "anova", "kruskal", "friedman", "wald", "max_t")
NEED_PAIRS = frozenset({"paired_t", "sign", "wilcoxon", "randomization", "rm_anova", "friedman"})
NEED_FOLDS = frozenset({"corrected_t", "corrected_anova"})
FOR_POOLED = frozenset({"paired_t", "welch_t", "student_t", "wald", "max_t"})

DEFAULT_T = {"paired": "paired_t", "independent": "welch_t", "folds": "corrected_t"}
DEFAULT_ANOVA = {"paired": "rm_anova", "independent": "welch_anova", "folds": "corrected_anova"}


@dataclass(frozen=True)
class Design:
    """The tests to run, the primary one of each kind first."""

    kind: Kind
    pairwise: tuple[str, ...]
    omnibus: tuple[str, ...]

    def for_means(self) -> "Design":
        return Design(self.kind, self.pairwise, tuple(test for test in self.omnibus if test != "wald") or self.omnibus)

    def for_pooled(self) -> "Design":
        pairwise = tuple(test for test in self.pairwise if test in FOR_POOLED) or (DEFAULT_T[self.kind],)
        omnibus = tuple(test for test in self.omnibus if test in FOR_POOLED) or ("wald",)
        return Design(self.kind, pairwise if self.pairwise else (), omnibus if self.omnibus else ())


def choose(kind: Kind, pairwise: list[str] | None, omnibus: list[str] | None, has_seeds: bool = False) -> Design:
    """The asked tests, or else the design's defaults."""
    default_t, default_anova = DEFAULT_T[kind], "max_t" if has_seeds else DEFAULT_ANOVA[kind]
    pairwise = [default_t] if pairwise is None else pairwise
    if omnibus is None:
        omnibus = ["max_t"] if has_seeds else [default_anova, *["rm_anova"] * (kind == "folds"), "anova", "kruskal"]
    if kind == "independent" and (unfit := sorted(NEED_PAIRS.intersection([*pairwise, *omnibus]))):
        raise InputError(
            f"{', '.join(unfit)}: a paired test needs the same users for every model, but these models have "
            "separate groups. In [statistics], use welch_t, mann_whitney, welch_anova or kruskal."
        )

    def primary_first(tests: list[str], default: str) -> tuple[str, ...]:
        # Inside one fold there are no folds to test across.
        fitting = dict.fromkeys(default if test in NEED_FOLDS else test for test in tests)
        return tuple(sorted(fitting, key=lambda test: test != default))

    return Design(kind, primary_first(pairwise, default_t), primary_first(omnibus, default_anova))
