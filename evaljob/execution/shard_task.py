"""The work on one shard: score its users, store their values, and return a summary."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evaljob.execution import per_user, value_counts
from evaljob.execution.shard_reader import Assignment, ShardReader
from evaljob.execution.shuffle import Split
from evaljob.execution.value_counts import Splitters
from evaljob.kernels.arrays import Array
from evaljob.plan.evaluation import Audit, Cell, EvaluationPlan, Family, Measurements, Scored, Turnout
from evaljob.plan.shards import Sharding
from evaljob.results.workspace import Checkpoint
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.context import Context
from evaljob.scoring.formulas import formula_of
from evaljob.scoring.log import score_log
from evaljob.scoring.predictions import score_predictions
from evaljob.scoring.recommendations import score_recommendations
from evaljob.scoring.scores import line_up_scores
from evaljob.stats.residuals import Residuals
from evaljob.stats.seeds import mean_over_seeds, over_seeds
from evaljob.stats.summary import Additive, Sample, Summary, Sums, add, summarise
from evaljob.stats.within_user import seeded_numbers


@dataclass(frozen=True)
class Outcome(Additive):
    measured: Measurements
    splitters: Splitters


def _score(context, audit):
    from evaljob.scoring.rules import Rule

    for family in context.plan.families:
        f = {
            "predictions": score_predictions,
            "recommendations": score_recommendations,
            "log": score_log,
            "scores": line_up_scores,
        }[family.input]
        v = f(family, context)
        T, n = len(family.trainings), len(v.users)
        sh = lambda s: None if s is None else s.to_numpy().reshape(T, n)
        vals = {
            k: (
                x.to_series().to_numpy().reshape(T, 1, n)
                if x.width == 1
                else x.to_numpy().T.reshape(x.width, T, n).swapaxes(0, 1)
            )
            for k, x in v.values.items()
        }
        ex, res = {}, {}
        for t, r in zip(family.trainings, v.residuals):
            res[t.model] = add(res.get(t.model), r)
        cell = (pl.col("segment").cast(pl.Int32) * 65536 + pl.col("training")).alias("cell")
        for k, e in v.exposure.items():
            ex[k, "items"] = Sums(e.items.frame.select(cell, "item_id", "exposure"), ("cell", "item_id"))
            ex[k, "lists"] = Sums(e.lists.frame.select(cell, "lists", "full_lists"), ("cell",))
            ex[k, "users"] = Sums(e.lists.frame.select(cell, "users"), ("cell",))
        yield (
            family,
            Scored(
                v.users,
                vals,
                [s.to_numpy() for s in v.segments],
                sh(v.served),
                ex,
                res,
                None if v.listed is None else sh(v.listed) > 0,
                sh(v.listed) if family.input == "recommendations" else None,
                {k: e.to_numpy() for k, e in v.eligible.items()},
                truth_digest=v.digest,
            ),
        )
        audit[family.input, None, "evaluated"] += n
    for (rule, table, model), c in context.audit.fired.items():
        if rule != Rule.USERS_WITHOUT_LIST:
            audit[table, model, rule.name.lower()] += c
    for t, c in context.audit.inputs.items():
        for a, b in {
            "users_sought": "users sought",
            "users_found": "users found",
            "pairs": "pairs",
            "pairs_in_train": "pairs in train",
            "positive_ratings": "positive ratings",
        }.items():
            audit[t, None, b] += getattr(c, a)
        for (m, col), x in c.nulls.items():
            audit[t, m, f"nulls in {col}"] += x
        for g in c.grades:
            audit[t, None, f"grade {g}"] += 1
        for a, b in {
            "matched": "has users of truth",
            "lists": "lists",
            "short_lists": "short_lists",
            "hits": "hits",
            "top_items": "top items",
            "seen_items": "seen items",
            "rows": "rows",
        }.items():
            for m, x in getattr(c, a).items():
                audit[t, m, b] += x


@np.errstate(all="ignore")
def score_shard(
    sharding: Sharding,
    assignment: Assignment,
    splits: list[Split] | None,
    catalogue: Catalogue | None,
    checkpoint: Checkpoint,
) -> Outcome:
    plan, fold, audit = sharding.plan, assignment.fold or 0, Audit()
    population = Context(plan, ShardReader(sharding, assignment, splits), catalogue or Catalogue.empty())
    summaries: dict[Cell, Summary] = {}
    exposure: dict[tuple[int, int | None, str], Sums] = {}
    residuals: dict[tuple[int, str], Residuals] = {}
    turnouts: dict[tuple[int, int, str], Turnout] = {}
    frames, digests, met = [], {}, {}
    numbers = {metric.name: number for number, metric in enumerate(plan.metrics)}
    tasks = sharding.partition.shards * plan.fold_count
    with value_counts.writing(plan, checkpoint.tallies, checkpoint.number, tasks) as writer:
        for family, scored in _score(population, audit):
            exposure |= {(fold, *key): sums for key, sums in scored.exposure.items()}
            residuals |= {(fold, model): own for model, own in scored.residuals.items()}
            digests[fold] = scored.truth_digest
            segments = dict(_segments(scored))
            turnouts |= {
                (fold, at, family.input): _turnout(family, scored, users)
                for at, users in segments.items()
                if at == 0 or plan.job.gates
            }
            if scored.served is not None:
                scored.served = over_seeds(np.logical_or, scored.served, family.seeds)
                met[fold] = _met(scored.served)
            _count_users(family, scored, audit)
            samples = _samples(plan, family, scored)
            frames.append(per_user.frame_of(plan, family, scored, {name: one.values for name, one in samples.items()}))
            for (segment, users), (name, sample) in itertools.product(segments.items(), samples.items()):
                cell = (fold, segment, numbers[name])
                own = sample.take(users) if segment else replace(sample)  # a copy, so that its counts are freed
                summaries[cell], counts = summarise(own, plan.specs[name], histogram=not segment)
                writer.add(cell, counts)
    per_user.store(plan, assignment.fold, frames, checkpoint.per_user)
    outcome = Outcome(Measurements(summaries, exposure, residuals, turnouts, met, audit, digests), writer.splitters)
    checkpoint.save(outcome)
    return outcome


def _count_users(family: Family, scored: Scored, audit: Audit) -> None:
    audit[family.input, None, "users"] += len(scored.users)
    if scored.served is not None:
        models = scored.served.sum(axis=0)
        audit[family.input, None, "users of every model"] += int(np.count_nonzero(models == len(family.models)))
        audit[family.input, None, "users of one model"] += int(np.count_nonzero(models == 1))
        audit.update(
            {
                (family.input, name, "served"): int(row.sum())
                for name, row in zip(family.models, scored.served, strict=True)
            }
        )


def _met(served: Array) -> Array:
    bits = np.packbits(served, axis=1)
    return np.array([np.bitwise_count(bits & row).sum(axis=1) for row in bits], np.int64)


def _turnout(family: Family, scored: Scored, users: Array) -> Turnout:
    def total(values: Array) -> Array:
        sums: Array = (values if len(users) == len(scored.users) else values.take(users, axis=-1)).sum(axis=-1)
        return sums

    covered = scored.served if scored.covered is None else scored.covered
    listed = {}
    if scored.listed is not None:
        lengths = scored.listed if len(users) == len(scored.users) else scored.listed.take(users, axis=-1)
        listed = {
            k: (lengths if k is None else np.minimum(lengths, k)).sum(axis=-1)
            for k in {metric.k for metric in family.metrics}
        }
    return Turnout(
        len(users),
        np.full(len(family.trainings), len(users)) if covered is None else total(covered),
        listed,
        {name: int(total(is_eligible)) for name, is_eligible in scored.eligible.items()},
    )


def _samples(plan: EvaluationPlan, family: Family, scored: Scored) -> dict[str, Sample]:
    """A user's value is the mean over a model's seeds."""
    is_random = "randomization" in (plan.job.statistics.pairwise or ())
    units = seeded_numbers(scored.users, plan.job.statistics.seed) if is_random else None
    samples = {}
    for metric in (metric for metric in family.metrics if metric.kind != "global"):
        given, sums, covariate = scored.values[metric.name], None, None
        if metric.kind == "pooled":
            values = formula_of(metric)(given.swapaxes(0, 1).reshape(given.shape[1], -1).T)
            values, sums = values.reshape(len(given), len(scored.users)), mean_over_seeds(given, family.seeds)
        else:
            covariate = mean_over_seeds(given[:, 1], family.seeds) if metric.covariate else None
            values, given = given[:, 0], given[:, :1]
        values = mean_over_seeds(values, family.seeds)
        samples[metric.name] = Sample(values, sums, scored.served, units, covariate, given if family.seeds else None)
    return samples


def _segments(scored: Scored) -> Iterator[tuple[int, Array]]:
    """Each segment that has users here, with those users. The first is all of them."""
    if len(scored.users):
        yield 0, np.arange(len(scored.users))
    for codes in scored.segments:
        users, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        present = np.flatnonzero(sizes)
        yield from zip(present.tolist(), np.split(users, sizes[present].cumsum()[:-1]), strict=False)
