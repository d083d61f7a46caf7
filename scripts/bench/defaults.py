"""Which of our metrics equals each library's default? Runs them all on one small case, and prints the matches.

python defaults.py
"""

import json
import subprocess
import sys

import numpy as np

K = 5
OURS = ["precision", "recall", "recall(norm=min)", "f1", "hit_rate", "mrr", "map", "map(norm=min)", "r_precision"]
OURS += [f"{name}(gain={gain})" for name in ("dcg", "ndcg") for gain in ("linear", "binary", "exponential")] + ["rbp"]


def case():
    """Graded ratings, users with fewer and with more than k relevant items, and some short lists."""
    rng, truth, lists = np.random.default_rng(0), [], []
    for user in range(200):
        truth += [(user, int(item), int(rng.integers(1, 4))) for item in rng.permutation(30)[: rng.integers(1, 12)]]
        lists += [(user, int(item), at + 1) for at, item in enumerate(rng.permutation(30)[: rng.integers(3, 15)])]
    return truth, lists


def nested(rows, value):
    found = {}
    for user, item, number in rows:
        found.setdefault(str(user), {})[str(item)] = value(number)
    return found


def pytrec_eval(truth, lists):
    from pytrec_eval import RelevanceEvaluator

    names = {f"{name}.{K}" for name in ("P", "recall", "success", "map_cut", "ndcg_cut", "relative_P")}
    evaluator = RelevanceEvaluator(nested(truth, int), names | {"map", "ndcg", "recip_rank", "Rprec", "set_P", "set_F"})
    users = list(evaluator.evaluate(nested(lists, lambda rank: -float(rank))).values())
    return {name: np.mean([user[name] for user in users]) for name in users[0]}


def ranx(truth, lists):
    from ranx import Qrels, Run, evaluate

    names = ("precision", "recall", "f1", "hit_rate", "mrr", "map", "dcg", "ndcg", "ndcg_burges")
    wanted = [f"{name}@{K}" for name in names] + ["r-precision", "rbp.8"]
    return evaluate(Qrels(nested(truth, int)), Run(nested(lists, lambda rank: -float(rank))), wanted)


def rectools(truth, lists):
    import pandas as pd
    from rectools import metrics as m

    wanted = {
        f"{kind.__name__}({K})": kind(K) for kind in (m.Precision, m.Recall, m.F1Beta, m.HitRate, m.MRR, m.MAP, m.NDCG)
    }
    wanted[f"NDCG({K}, divide_by_achievable=True)"] = m.NDCG(K, divide_by_achievable=True)
    truth, lists = (
        pd.DataFrame(rows, columns=["user_id", "item_id", last]) for rows, last in ((truth, "weight"), (lists, "rank"))
    )
    return m.calc_metrics(wanted, lists, truth, catalog=range(30))


def replay(truth, lists):
    import pandas as pd
    from replay import metrics as m

    truth, lists = (pd.DataFrame(rows, columns=["query_id", "item_id", "rating"]) for rows in (truth, lists))
    kinds = (m.Precision, m.Recall, m.HitRate, m.MRR, m.MAP, m.NDCG)
    return m.OfflineMetrics([kind(K) for kind in kinds])(lists.assign(rating=-lists.rating.astype(float)), truth)


def main():
    import polars as pl
    from measure import PEER_PACKAGES, peer_python

    import evaljob

    truth, lists = (
        pl.DataFrame(rows, ["user_id", "item_id", last], orient="row")
        for rows, last in zip(case(), ("rating", "rank"), strict=True)
    )
    summary = evaljob.evaluate(truth, lists, OURS + [f"{name}@{K}" for name in OURS]).summary
    ours = dict(summary.select("metric", "value").iter_rows())
    ours[f"dcg(gain=binary)@{K} / a constant"] = ours[f"dcg(gain=binary)@{K}"] / (1 / np.log2(np.arange(K) + 2)).sum()
    for library in PEER_PACKAGES:
        output = subprocess.run([peer_python(library), __file__, library], capture_output=True, text=True, check=True)
        for name, value in sorted(json.loads(output.stdout.splitlines()[-1]).items()):
            print(library, name, "=", ", ".join(key for key in ours if abs(ours[key] - value) < 1e-9) or "none of ours")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps({name: float(value) for name, value in globals()[sys.argv[1]](*case()).items()}))
    else:
        main()
