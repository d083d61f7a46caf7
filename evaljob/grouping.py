"""Two ways to divide a list."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def batches(items: Iterable[Item], weigh: Callable[[Item], float], most: float) -> Iterator[list[Item]]:
    """Consecutive items, as many at a time as weigh at most `most`, and at least one."""
    batch: list[Item] = []
    weight = 0.0
    for item in items:
        if batch and weight + weigh(item) > most:
            yield batch
            batch, weight = [], 0
        batch.append(item)
        weight += weigh(item)
    if batch:
        yield batch
