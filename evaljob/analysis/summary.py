"""The `summary` table: each model's value of each metric in each segment."""

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.rows import Blocks
from evaljob.stats.seeds import Seeds


def summary_rows(estimates: list[Estimate]) -> Blocks:
    for one in estimates:
        seed_std = seeds.variance**0.5 if (seeds := Seeds.of(one.by_training, one.family.seeds)) else None
        if one.test_input and one.test_input.spec.units_are_seeds and one.test_input.kind != "folds":
            seed_std = one.columns["std"]
        names = {"segment": one.segment, "metric": one.metric.name, "model": one.family.models}
        yield {**names, **one.columns, "seed_std": seed_std}
