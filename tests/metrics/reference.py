"""Every metric in plain Python, from its textbook formula. Slow on purpose: ties are enumerated."""

import itertools
import math
import re
from collections import Counter, defaultdict
from statistics import fmean

from scipy import stats
from sklearn import metrics as sklearn


def split(metric):
    name, options, k = re.fullmatch(r"(\w+)(?:\((.*)\))?(?:@(\d+))?", metric).groups()
    return name, dict([options.split("=")]) if options else {}, k and int(k)


def ratio(above, below):
    return above / below if below else None


def mean(values):
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def grouped(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def ties_of(rows):
    """A list as its ties, best first, each in id order. None stands in an empty position."""
    if rows and "rank" in rows[0]:
        places = [None] * max(row["rank"] for row in rows)
        for row in sorted(rows, key=lambda row: row["rank"]):
            if row["item_id"] not in places:
                places[row["rank"] - 1] = row["item_id"]
        return [[item] for item in places]
    best = {row["item_id"]: row["score"] for row in sorted(rows, key=lambda row: row["score"])}
    return [sorted(item for item in best if best[item] == score) for score in sorted(set(best.values()), reverse=True)]


def flat(ties):
    return [item for tie in ties for item in tie]


def orders(ties):
    return [flat(choice) for choice in itertools.product(*map(itertools.permutations, ties))]


def items_of(places):
    return [item for item in places if item is not None]


class Ranked:
    """One order of one list, against the ratings of the user's relevant items."""

    def __init__(self, places, ratings, k, facts):
        self.places, self.ratings, self.cutoff, self.facts = places[:k], ratings, k, facts
        self.size = len(items_of(places) if facts.is_log else facts.known)
        self.k, self.r = k or max(len(places), 1), len(ratings)
        self.hits = [(position, item) for position, item in enumerate(self.places, 1) if item in ratings]

    def _gain(self, item, gain):
        return {"linear": self.ratings[item], "binary": 1, "exponential": 2 ** self.ratings[item] - 1}[gain]

    def _most(self, norm):
        return min(self.k, self.r) if norm == "min" else self.r

    def precision(self):
        return len(self.hits) / self.k

    def recall(self, norm=None):
        return len(self.hits) / self._most(norm)

    def f1(self):
        return 2 * len(self.hits) / (self.k + self.r)

    def hit_rate(self):
        return float(bool(self.hits))

    def mrr(self):
        return 1 / self.hits[0][0] if self.hits else 0

    def map(self, norm=None):
        return sum(count / position for count, (position, _) in enumerate(self.hits, 1)) / self._most(norm)

    def dcg(self, gain="linear"):
        return sum(self._gain(item, gain) / math.log2(position + 1) for position, item in self.hits)

    def ndcg(self, gain="linear"):
        best = sorted(self.ratings, key=self.ratings.get, reverse=True)
        return ratio(self.dcg(gain), Ranked(best, self.ratings, self.cutoff, self.facts).dcg(gain))

    def r_precision(self):
        return sum(position <= self.r for position, _ in self.hits) / self.r

    def rbp(self, p=0.8):
        return (1 - float(p)) * sum(float(p) ** (position - 1) for position, _ in self.hits)

    def serendipity(self):
        return sum(item not in self.facts.by_popularity[: self.k] for _, item in self.hits) / self.k

    def _positions(self):
        """Of the relevant items and of the others. An empty position stands for one of the others."""
        size, places = self.size, items_of(self.places) if self.facts.is_log else self.places
        found, below = {item: position for position, item in enumerate(places, 1)}, (len(places) + 1 + size) / 2
        others = [position for position, item in enumerate(places, 1) if item not in self.ratings]
        others += [below] * (size - self.r - len(others))
        return {item: found.get(item, below) for item in self.ratings}, others

    def auc(self):
        ours, others = self._positions()
        return mean((a < b) + (a == b) / 2 for a in ours.values() for b in others)

    def mpr(self):
        if (size := self.size) == 1:
            return None
        weighted = sum(self.ratings[item] * (at - 1) / (size - 1) for item, at in self._positions()[0].items())
        return weighted / sum(self.ratings.values())


class Described:
    """One list with at least one item in its first k positions."""

    def __init__(self, places, user, earlier, k, facts):
        self.items, self.user, self.facts, self.k = items_of(places[:k]), user, facts, k or len(places)
        self.earlier = [one[:k] for one in earlier]

    def _similarities(self):
        return [self.facts.cosine(a, b) for a, b in itertools.combinations(self.items, 2)]

    def _new(self, lists):
        return sum(item not in flat(lists) for item in self.items) / self.k if lists else None

    def ils(self):
        return sum(self._similarities())

    def diversity(self):
        return mean(1 - similarity for similarity in self._similarities())

    def temporal_diversity(self):
        return self._new(self.earlier[-1:])

    def temporal_novelty(self):
        return self._new(self.earlier)

    def popularity(self):
        return fmean(self.facts.had[item] / self.facts.train_users for item in self.items)

    def novelty(self):
        return fmean(-math.log2(max(self.facts.had[item], 1) / self.facts.train_users) for item in self.items)

    def long_tail(self, head=0.2):
        popular = self.facts.by_popularity
        size = -(-round(100 * float(head)) * len(popular) // 100)
        return fmean(item not in popular[:size] for item in self.items)

    def seen(self):
        return fmean((self.user, item) in self.facts.train for item in self.items)


class Spread:
    """All the evaluated users' lists."""

    def __init__(self, lists, k, facts):
        self.lists, self.k = [set(items_of(places[:k])) for places in lists], k
        self.exposure = Counter(flat(self.lists))
        self.counts = [self.exposure[item] for item in facts.catalogue]

    def coverage(self):
        return fmean(count > 0 for count in self.counts)

    def user_coverage(self):
        return fmean(len(items) == self.k for items in self.lists)

    def gini(self):
        differences = sum(abs(a - b) for a in self.counts for b in self.counts)
        return ratio(differences, 2 * len(self.counts) * sum(self.counts))

    def entropy(self):
        total = self.exposure.total()
        return -sum(n / total * math.log2(n / total) for n in self.exposure.values()) if total else None

    def personalization(self):
        return mean(1 - len(a & b) / self.k for a, b in itertools.combinations(filter(None, self.lists), 2))


class Rated:
    """Actual ratings and their predictions: one user's, or everyone's."""

    def __init__(self, pairs):
        self.y, self.p = zip(*pairs, strict=True)
        self.is_constant = len(set(self.y)) == 1 or len(set(self.p)) == 1

    def mse(self):
        return fmean((y - p) ** 2 for y, p in zip(self.y, self.p, strict=True))

    def rmse(self):
        return math.sqrt(self.mse())

    def mae(self):
        return fmean(abs(y - p) for y, p in zip(self.y, self.p, strict=True))

    user_rmse, user_mae = rmse, mae

    def r2(self):
        return sklearn.r2_score(self.y, self.p) if len(set(self.y)) > 1 else None

    def rmsle(self):
        return math.sqrt(fmean(math.log((1 + y) / (1 + p)) ** 2 for y, p in zip(self.y, self.p, strict=True)))

    def mape(self):
        return mean(100 * abs((y - p) / y) for y, p in zip(self.y, self.p, strict=True) if y)

    def kendall(self):
        return None if self.is_constant else stats.kendalltau(self.y, self.p).statistic

    def spearman(self):
        return None if self.is_constant else stats.spearmanr(self.y, self.p).statistic

    def tau_ap(self):
        def of_order(y):
            shares = (fmean((above > y[i]) + (above == y[i]) / 2 for above in y[:i]) for i in range(1, len(y)))
            return 2 * fmean(shares) - 1

        ties = ties_of([{"item_id": row, "score": p} for row, p in enumerate(self.p)])
        return fmean(of_order([self.y[row] for row in order]) for order in orders(ties)) if len(self.y) > 1 else None

    def tau_ap_b(self):
        def one_way(x, y):
            rows = range(len(x))
            return 2 * mean(mean(x[j] > x[i] for j in rows if y[j] > y[i]) for i in rows) - 1

        return None if self.is_constant else (one_way(self.y, self.p) + one_way(self.p, self.y)) / 2


POOLED_ERRORS = {"mse", "rmse", "mae", "r2", "rmsle", "mape"}


class InputProfile:
    """What train, the catalogue and the features say of the items."""

    def __init__(self, world):
        self.train = {(row["user_id"], row["item_id"]) for row in world["train"]}
        self.train_users = len({user for user, _ in self.train})
        self.had = Counter(item for _, item in self.train)
        self.by_popularity = sorted(self.had, key=lambda item: (-self.had[item], item))
        listed = world.get("items") or world["train"] + (world.get("truth") or world["log"])
        self.catalogue = {row["item_id"] for row in listed}
        self.is_log = "log" in world
        self.known = {
            row["item_id"] for name in ("items", "train", "truth", "recommendations") for row in world.get(name, [])
        }
        self.vectors = {row["item_id"]: _vector(row["features"]) for row in world.get("items", [])}

    def cosine(self, a, b):
        a, b = self.vectors.get(a, {}), self.vectors.get(b, {})
        norms = math.hypot(*a.values()) * math.hypot(*b.values())
        return sum(a[key] * b.get(key, 0) for key in a) / norms if norms else 0


def _vector(features):
    features = features.split("|") if isinstance(features, str) else features or []
    if features and isinstance(features[0], float):
        return dict(enumerate(features))
    return dict.fromkeys(filter(None, features), 1)


def ratings_of(rows):
    in_order = sorted(rows, key=lambda row: (row.get("timestamp", 0), row["rating"]))
    return {row["item_id"]: row["rating"] for row in in_order}


def relevant_of(rows, threshold):
    ratings = {row["item_id"]: row["rating"] for row in sorted(rows, key=lambda row: row["rating"])}.items()
    return {item: rating for item, rating in ratings if (rating > 0 if threshold is None else rating >= threshold)}


def of_list(metric, rows, relevant, user, earlier, facts):
    name, options, k = split(metric)
    ties = ties_of(rows)
    if not hasattr(Ranked, name):
        described = Described(flat(ties), user, earlier, k, facts)
        return getattr(described, name)(**options) if described.items else None
    if not relevant:
        return None if name in ("auc", "mpr") else 0
    return mean(getattr(Ranked(order, relevant, k, facts), name)(**options) for order in orders(ties))


def expected(world, metrics, threshold=None, among=None):
    """{(metric, model): value} and {(metric, model, user): value}, for the users `among` or for all."""
    facts, summary, per_user = InputProfile(world), {}, {}
    truth = {user: rows for (user,), rows in grouped(world["truth"], "user_id").items() if not among or user in among}
    relevant = {user: found for user, rows in truth.items() if (found := relevant_of(rows, threshold))}
    lists = grouped(world["recommendations"], "model", "user_id")
    earlier = defaultdict(list)
    for (model, user, _), rows in sorted(grouped(world["previous"], "model", "user_id", "date").items()):
        earlier[model, user].append(flat(ties_of(rows)))
    predicted = {(row["model"], row["user_id"], row["item_id"]): row["prediction"] for row in world["predictions"]}

    for metric, model in itertools.product(metrics, {row["model"] for row in world["recommendations"]}):
        name, _, k = split(metric)
        if hasattr(Spread, name):
            spread = Spread([flat(ties_of(lists[model, user])) for user in relevant], k, facts)
            summary[metric, model] = getattr(spread, name)()
            continue
        if hasattr(Rated, name):
            pairs = {
                user: [(rating, predicted[model, user, item]) for item, rating in ratings_of(rows).items()]
                for user, rows in truth.items()
            }
            if name in POOLED_ERRORS:
                summary[metric, model] = getattr(Rated(flat(pairs.values())), name)()
                continue
            values = {user: getattr(Rated(own), name)() for user, own in pairs.items()}
        else:
            values = {
                user: of_list(metric, lists[model, user], own, user, earlier[model, user], facts)
                for user, own in relevant.items()
            }
        per_user |= {(metric, model, user): value for user, value in values.items()}
        summary[metric, model] = mean(values.values())
        if name == "mpr":
            weights = {user: sum(own.values()) for user, own in relevant.items()}
            summary[metric, model] = fmean(values.values(), list(weights.values()))
    return summary, per_user


def bpref(order, ratings, relevant):
    irrelevant = [item for item, rating in ratings.items() if rating >= 0 and item not in relevant]
    above = [sum(one in irrelevant for one in order[:at]) for at, item in enumerate(order) if item in relevant]
    return sum(1 - min(n, len(relevant)) / min(len(irrelevant), len(relevant)) if n else 1 for n in above) / len(
        relevant
    )


def err(order, relevant, top):
    stops = [(2 ** relevant.get(item, 0) - 1) / 2**top for item in order]
    return sum(stop * math.prod(1 - one for one in stops[:at]) / (at + 1) for at, stop in enumerate(stops))


def miscalibration(listed, had, tags):
    def mix(items):
        shares = Counter()
        for item in items:
            shares.update({tag: 1 / len(tags[item]) for tag in tags.get(item, ())})
        return {tag: share / shares.total() for tag, share in shares.items()}

    p, q = mix(had), mix(listed)
    return sum(p[tag] * math.log(p[tag] / (0.99 * q.get(tag, 0) + 0.01 * p[tag])) for tag in p) if p else None
