"""Each segment's part in a difference, and the segments, or crossings of two, that differ from the other users."""

import itertools
import math
from statistics import NormalDist
from typing import NamedTuple

import polars as pl

from evaljob.report.explanation.records import Finding, Part
from evaljob.report.explanation.users import Users

MOST_FINDINGS = 5
MIX = "(mix of users)"
CROSSING_PENALTY = 4  # on z², so that a crossing is named only if it fits clearly better than one segment
GROUP = ["column", "value", "crossed_column", "crossed_value"]


class Sums(NamedTuple):
    """Of the two models' values in a group of users."""

    n_a: pl.Expr
    n_b: pl.Expr
    a: pl.Expr
    b: pl.Expr
    aa: pl.Expr
    bb: pl.Expr
    ab: pl.Expr
    n: pl.Expr
    negatives: pl.Expr

    @property
    def means(self) -> tuple[pl.Expr, pl.Expr]:
        return self.a / self.n_a, self.b / self.n_b

    def gap(self, x: pl.Expr, y: pl.Expr) -> pl.Expr:
        """The mean of x·a − y·b."""
        return x * self.means[0] - y * self.means[1]

    def variance(self, x: pl.Expr, y: pl.Expr, sized: "Sums", are_paired: bool) -> pl.Expr:
        """Of `gap`, among as many users like these as `sized` has. Its floor is the rounding error."""
        (a, b), aa, bb = self.means, self.aa / self.n_a, self.bb / self.n_b
        own = x**2 * (aa - a**2) / sized.n_a + y**2 * (bb - b**2) / sized.n_b
        shared = 2 * x * y * (self.ab / self.n - a * b) / sized.n if are_paired else 0
        return pl.max_horizontal(own - shared, 1e-13 * (x**2 * aa + y**2 * bb) / sized.n)


def sums_of(users: Users) -> pl.DataFrame:
    """By fold and GROUP: of all users, where that is null, of each segment, and of each crossing of two."""
    a, b, numbers = pl.col("a"), pl.col("b"), range(len(users.columns))
    terms = Sums(
        a.count(),
        b.count(),
        a.sum(),
        b.sum(),
        (a * a).sum(),
        (b * b).sum(),
        (a * b).sum(),
        pl.len(),
        (pl.min_horizontal(a, b) < 0).sum(),
    )
    totals, kept = pl.col(Sums._fields).sum(), list[pl.DataFrame]()
    for part in users.parts():
        cells = part.group_by("fold", *map(str, numbers)).agg(
            term.cast(pl.Float64).alias(name) for name, term in terms._asdict().items()
        )
        for columns in (columns for size in range(3) for columns in itertools.combinations(numbers, size)):
            labels = [label for at in columns for label in (pl.lit(str(at)), pl.col(str(at)))] + [
                pl.lit(None, pl.String)
            ] * 4
            kept.append(
                cells.with_columns(**dict(zip(GROUP, labels, strict=False))).group_by("fold", *GROUP).agg(totals)
            )
        kept = [pl.concat(kept).group_by("fold", *GROUP).agg(totals)]
    return kept[0]


OWN = Sums(*map(pl.col, Sums._fields))
WHOLE = Sums(*(pl.col(f"{name}_right") for name in Sums._fields))
OTHERS = Sums(*(whole - own for whole, own in zip(WHOLE, OWN, strict=True)))


def _groups(sums: pl.DataFrame, everyone: pl.DataFrame) -> pl.DataFrame:
    """Over all folds, with each group's contribution: its share of a fold's users times its difference there."""
    sizes = everyone.filter(pl.col("column").is_null(), OWN.n_a > 0, OWN.n_b > 0).select("fold", size="n")
    part = (OWN.n / pl.col("size") * (OWN.means[0] - OWN.means[1])).fill_nan(0) / sizes.height
    return sums.join(sizes, "fold").group_by(GROUP).agg(pl.col(Sums._fields).sum(), contribution=part.sum())


def difference_of(sums: pl.DataFrame) -> float | None:
    return next(iter(_groups(sums, sums).filter(pl.col("column").is_null())["contribution"]), None)


def contributions(users: Users, sums: pl.DataFrame, difference: float) -> list[Part]:
    """Those of one column add up to the difference. Between arms, that takes a part for their unequal mixes."""
    a, b = (mean.fill_nan(None) for mean in OWN.means)
    groups, parts = _groups(sums, sums).filter(pl.col("crossed_column").is_null()), []
    for at, column in enumerate(users.columns):
        rows = groups.filter(column=str(at)).sort("contribution", "value")
        fields = rows.select(
            f"{column}=" + pl.col("value"), OWN.n.cast(pl.Int64), a, b, (a - b).alias("gap"), "contribution"
        )
        parts += [Part(column, *row) for row in fields.rows()]
        if not users.are_paired:
            parts.append(Part(column, MIX, 0, None, None, None, difference - math.fsum(rows["contribution"])))
    return parts


def count(sums: pl.DataFrame) -> int:
    return sums.drop_nulls("column").n_unique(GROUP)


def search(users: Users, everyone: pl.DataFrame, alpha: float, searched: int) -> tuple[list[Finding], Users]:
    """The findings, and the users of the first, or else all.

    A finding's users are set aside before the next is sought. Or every segment would differ from "the others".
    """
    found, first, names, sums = list[Finding](), users, list(users.columns), everyone
    least = -NormalDist().inv_cdf(alpha / searched / 2)
    while len(found) < MOST_FINDINGS:
        groups = _tested(_groups(sums, everyone), users, sums["fold"].n_unique()).filter(pl.col("z") > least)
        if groups.is_empty():
            break
        # Of a column's two values, each differs from the other. The one with the wider gap is named.
        fit = (pl.col("z") ** 2 - CROSSING_PENALTY * pl.col("crossed_column").is_not_null()).round_sig_figs(6)
        best = groups.sort(-fit, -(OWN.means[0] - OWN.means[1]).abs(), *GROUP).head(1)
        labels = {column: value for column, value in (best[GROUP[:2]].row(0), best[GROUP[2:]].row(0)) if column}
        name = " and ".join(f"{names[int(column)]}={value}" for column, value in labels.items())
        a, b, others_a, others_b = (best.select(mean).item() for mean in (*OWN.means, *OTHERS.means))
        n, z, contribution = best["n", "z", "contribution"].row(0)
        p = math.erfc(z / math.sqrt(2)) * searched
        found.append(Finding("segment", name, int(n), a, b, others_a, others_b, p, contribution))
        is_inside = pl.all_horizontal(pl.col(column) == value for column, value in labels.items())
        first, users = users.where(is_inside) if len(found) == 1 else first, users.where(~is_inside)
        sums = sums_of(users)
    return found, first


def _tested(groups: pl.DataFrame, users: Users, folds: int) -> pl.DataFrame:
    """With `z`, the weaker of two tests: a gain is even if it is the same amount everywhere, or the same share."""
    groups = groups.drop_nulls("column").join(groups.filter(pl.col("column").is_null()), how="cross")
    groups = groups.filter(*(n > 0 for side in (OWN, OTHERS) for n in (side.n_a, side.n_b)))
    amount, share = pl.col("amount"), pl.when(WHOLE.negatives > 0).then("amount").otherwise("share")
    z = pl.when(amount * share > 0).then(pl.min_horizontal(amount.abs(), share.abs()))
    # The folds may all hold the same users, and then count as one.
    return groups.with_columns(amount=_z(users, False), share=_z(users, True)).with_columns(z=z / math.sqrt(folds))


def _z(users: Users, is_relative: bool) -> pl.Expr:
    """A group's gap against that of the other users: as it is, or as a share of the models' values."""
    x, y = WHOLE.means[::-1] if is_relative else (pl.lit(1.0), pl.lit(1.0))
    gaps, variances = [], []
    for side in (OWN, OTHERS):
        level = (side.means[0] + side.means[1]) / (x + y) if is_relative else pl.lit(1.0)
        gap = side.gap(x, y) - WHOLE.gap(x, y)
        # A few users may look steady by chance, so their spread is around the common gap, and at least everyone's.
        own = side.variance(x, y, side, users.are_paired) + gap**2 / pl.min_horizontal(side.n_a, side.n_b)
        gaps.append(gap / level)
        variances.append(pl.max_horizontal(own, level * WHOLE.variance(x, y, side, users.are_paired)) / level**2)
    return ((gaps[0] - gaps[1]) / (variances[0] + variances[1]).sqrt()).fill_nan(0)
