"""What a shard keeps for each gate that sets one model against another: a summary of those two alone."""

from collections.abc import Iterator, Mapping

import numpy as np

from evaljob.arrays import Array
from evaljob.scoring.study import Contest, Family, Scored, Standoff, Study
from evaljob.stats.summary import Sample, summarise


def standoffs(
    study: Study, fold: int, family: Family, scored: Scored, samples: Mapping[str, Sample], segments: dict[int, Array]
) -> Iterator[tuple[Contest, Standoff]]:
    """`segments` holds the users of each."""
    by_name = {
        name: users
        for number, users in segments.items()
        for name in (study.segments[number], study.within_fold(fold, study.segments[number]))
    }
    for contest in (contest for contest in study.contests if contest.family == family.table):
        pair = [family.models.index(model) for model in (contest.model, contest.rival)]
        served = np.ones((2, len(scored.users)), bool) if scored.served is None else scored.served[pair]
        users, sample = by_name.get(contest.segment, np.empty(0, np.int64)), samples.get(contest.metric)
        covered, summary = served if scored.covered is None else scored.covered[pair], None
        if sample is not None and len(users):
            sums = None if sample.sums is None else sample.sums[pair]
            own = Sample(sample.values[pair], sums, None if scored.served is None else served[0] != served[1])
            summary = summarise(own.take(users), study.recipes[contest.metric].for_one_pair())[0]
            covered = ~np.isnan(own.values) if family.table == "scores" else covered
        counts = np.append(served.sum(axis=1), served.all(axis=0).sum())
        yield contest, Standoff(summary, covered[:, users].sum(axis=1), counts)
