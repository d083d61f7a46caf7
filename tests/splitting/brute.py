"""The splits as their definitions read, on plain lists. An event is (user, item, time, rating)."""

import datetime
from collections import Counter

import polars as pl

DAY = datetime.datetime(2026, 3, 1)
BITS = 2**64


def hours(count):
    return DAY + datetime.timedelta(hours=count)


def frame(events):
    schema = {"user_id": pl.Int64, "item_id": pl.Int64, "timestamp": pl.Datetime("us"), "rating": pl.Float64}
    return pl.DataFrame(events, schema, orient="row")


def core(events, k):
    while True:
        pairs = {event[:2] for event in events}
        users, items = Counter(user for user, _ in pairs), Counter(item for _, item in pairs)
        kept = [event for event in events if users[event[0]] >= k and items[event[1]] >= k]
        if kept == events:
            return kept
        events = kept


def mix(bits):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits % BITS ^ bits % BITS >> shift) * factor % BITS
    return bits ^ bits >> 31


def share_of(user, item, seed):
    def number(value):
        return mix(sum(mix((at << 8 | letter) + mix(seed)) for at, letter in enumerate(f"{value}.".encode())))

    return (mix(number(user) + mix(number(item))) >> 11) / 2**53


def last_pairs(events, n):
    for user in {event[0] for event in events}:
        latest = {item: time for own, item, time, _ in sorted(events, key=lambda event: event[2]) if own == user}
        if len(latest) > n:
            yield from ((user, item) for item in sorted(latest, key=lambda item: (latest[item], item))[-n:])


def split(events, by, **keys):
    """Train and truth by the name of the fold, which is None without folds."""
    events, sides = core(events, keys.get("core", 1)), {}
    for fold in range(folds := keys.get("folds", 1)):
        if by == "time":
            start = keys["at"] + datetime.timedelta(fold * keys.get("days", 0))
            end = start + datetime.timedelta(keys["days"]) if "days" in keys else keys.get("until", hours(10**6))
            name = str(start.date())
            both = [one for one in events if one[2] < start], [one for one in events if start <= one[2] < end]
        else:
            shares = {one[:2]: share_of(*one[:2], keys.get("seed", 0)) for one in events}
            low, high = (fold / folds, (fold + 1) / folds) if "folds" in keys else (0, keys.get("share", 0.2))
            drawn = {pair for pair in shares if low <= shares[pair] < high}
            name, held = str(fold + 1), set(last_pairs(events, keys.get("n", 1))) if by == "last" else drawn
            both = [one for one in events if one[:2] not in held], [one for one in events if one[:2] in held]
        sides[name if "folds" in keys else None] = both
    return sides
