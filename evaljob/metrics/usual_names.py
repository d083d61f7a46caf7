"""What its name tells of a score that was computed elsewhere. Only whole names count: error_saved is no error."""

import re
from typing import NamedTuple

from evaljob.metrics.registry import DEFINITIONS, POSITIVE, SHARE, UNBOUNDED, Bounds, Direction, plain_name


class Meaning(NamedTuple):
    direction: Direction = "neither"
    bounds: Bounds = UNBOUNDED
    is_offline: bool = False  # measured on test data, which models share, and not on the arms of an A/B test


# Patterns for names without their punctuation, separated by blanks.
_NAMES = {
    Meaning("higher", SHARE, is_offline=True): """
        (balanced|top\\d+|topk|binary|categorical)?acc(uracy)? (r|set|average)?(prec(ision)?|recall) (m|gm|inf|mn)?ap
        f(1|2|05|beta|measure|score) hr hits? hit(rate|ratio) success recip(rocal)?rank rr arhr ([bgul]|roc|pr|ndcg)?auc
        au(roc|prc|cpr|croc) normali[sz]ed(dcg|discountedcumulativegain) bpref fcp sensitivity specificity tpr jaccard
        (item|catalog(ue)?)coverage tailpercentage aplt exactmatch""",
    Meaning("higher", is_offline=True): """
        rsquared explainedvariance mcc matthewscorrcoef (cohen)?kappa pearsonr? kendalltau loglik(elihood)?
        shannonentropy unexpectedness intralistdiversity ild bleu rouge[l\\d]? ips snips (test|train|val|cv)score""",
    Meaning("lower", POSITIVE, is_offline=True): """
        (root)?(mean|median|max)?(squared?|abs(olute)?)(log|percentage)?error [ns]?(rmse|mae|mape) wape msle medae
        brier(score)?(loss)? (log|hinge|hamming|zeroone|huber|pinball)loss (binary|categorical)?crossentropy bce ece
        (expected)?calibrationerror normali[sz]edentropy perplexity ppl (poisson|gamma|tweedie)?deviance fpr fnr wer
        (fit|score|test|train(ing)?|eval|predict(ion)?|inference)time""",
    Meaning("lower", is_offline=True): "loss nll neg(ative)?loglik(elihood)? rank giniindex arp miscalibration aic bic",
    Meaning("higher", SHARE): """
        ctr cvr clicked converted purchased bought retained subscribed liked
        (click(through)?|conversion|purchase|retention|completion|open|signup|addtocart|win)rate""",
    Meaning("higher", POSITIVE): """
        clicks? conversions? purchases? orders? bookings? signups? subscriptions? addtocarts? likes? plays? streams?
        (page)?views sessions visits activedays engagement retention (watch|dwell|play|listen(ing)?)time timespent
        throughput qps""",
    Meaning("higher"): "score revenue sales spend gmv profit arp+u aov ordervalue ltv rpm rewards? satisfaction nps",
    Meaning("lower", SHARE): "churned bounced (churn|bounce|skip|crash|refund|return|unsubscribe|cancell?ation)rate",
    Meaning("lower", POSITIVE): """
        (p\\d+)?latency(p\\d+)? (peak)?memory(usage)? churn bounces? skips? crash(es)? complaints? unsubscribes?
        (run|wall|cpu|response|load|query)time""",
    Meaning("lower"): "errors? errorrate costs? regret refunds? cpa cpc",
}
_STAGE = "test(set)?|train(ing)?|val(id(ation)?)?|dev|eval|cv|holdout|mean|avg|average|median|total|m[ai]cro|weighted"
_BEFORE = rf"(?:{_STAGE}|n|num|is|has)*"
_UNIT = r"per(user|session|visitor)|ms|s|sec(onds)?|min(utes)?|[mg]b|usd|eur|(?<=\d)d"
_AFTER = rf"(?:{_STAGE}|{_UNIT}|score|count|at|cut|k|\d)*"
_WITH_CUTOFF = re.compile(r"(p|r|err)@\d+|p_(5|10|15|20|30|100|200|500|1000)")  # p95 is a percentile, err an error


def meaning_of(name: str) -> Meaning:
    """Whatever its options and cutoff, and with the words around it as in mean_test_rmse or revenue_per_user."""
    name = plain_name(name)
    if _WITH_CUTOFF.fullmatch(name):
        return Meaning("higher", SHARE, is_offline=True)
    core = re.split(r"[(@]", name)[0]
    if (unsigned := re.sub(r"(?<![a-z])neg_", "", core)) != core and meaning_of(unsigned).direction == "lower":
        return Meaning("higher", is_offline=True)  # as scikit-learn negates errors
    ours = [(Meaning(one.direction, one.bounds, True), key.replace("_", "")) for key, one in DEFINITIONS.items()]
    ours = [one for one in ours if one[1] != "err"]
    usual = [(meaning, "|".join(names.split())) for meaning, names in _NAMES.items()]
    # A name as it stands comes before one with words around it.
    for form in ("{0}", "{1}(?:{0}){2}"):
        for meaning, pattern in (*ours, *usual):
            if re.fullmatch(form.format(pattern, _BEFORE, _AFTER), re.sub(r"[\W_]", "", core)):
                return meaning
    return Meaning()
