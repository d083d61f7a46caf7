"""Jobs that only the merged measurements show to be unsound."""

from collections.abc import Mapping, Sequence

from evaljob.errors import InputError


def refuse_identical_folds(folds: Sequence[str], digests: Mapping[int, int]) -> None:
    """Tests over folds take each for a new sample of the data. On one sample they would find false differences."""
    first_with: dict[int, int] = {}
    for fold, digest in sorted(digests.items()):
        if digest and first_with.setdefault(digest, fold) != fold:
            raise InputError(
                f"The folds {folds[first_with[digest]]!r} and {folds[fold]!r} have the same truth, so they are not "
                "splits of the data. If they are repeated trainings, give truth once, without folds, and mark the "
                "models' rows with a `seed` column or seed=N folders."
            )
