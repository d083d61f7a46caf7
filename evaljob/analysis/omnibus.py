"""The `omnibus` table: do the models differ at all?"""

import math
from collections.abc import Iterator

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.rows import Blocks
from evaljob.notices import Notice
from evaljob.plan.evaluation import ALL, EvaluationPlan
from evaljob.stats import omnibus


def omnibus_rows(plan: EvaluationPlan, estimates: list[Estimate]) -> Blocks:
    for one in estimates:
        for at, test in enumerate(one.design(plan).omnibus):
            assert one.test_input is not None
            names = {"segment": one.segment, "metric": one.metric.name, "test": test, "is_primary": at == 0}
            found = omnibus.TESTS[test](one.test_input) if len(one.test_input.present) > 1 else omnibus.OmnibusResult()
            numbers = {name: float(value) for name, value in found._asdict().items()}
            yield {**names, **numbers, "p_value": math.exp(found.log_p), "log10_p": found.log_p / math.log(10)}


def models_left_out(plan: EvaluationPlan, estimates: list[Estimate]) -> Iterator[Notice]:
    for one in (one for one in estimates if one.segment == ALL and one.design(plan).omnibus):
        for model, users in zip(one.family.models, one.columns["n"], strict=True):
            if not users:
                message = f"{model} has no value of {one.metric.name}, so the tests of all models leave it out."
                yield Notice(one.family.input, "model_not_tested", message, model=model)
