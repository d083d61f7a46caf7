"""The cosine similarity within lists, in time linear in their length."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from evaljob.kernels.groups import Groups

_DENSE_TAGS = 64  # up to this many distinct tags, a dense matrix is faster
_CELLS = 1 << 21  # of summed vectors at a time


@dataclass(frozen=True)
class UnitVectors:
    """[item, feature], dense or sparse. An item without features has zeros, as has one more row for unknown items."""

    matrix: Any

    @classmethod
    def of_vectors(cls, items: pl.Series, numbers: pl.Series, size: int) -> Self:
        """`numbers` are the vectors of those items, end to end."""
        vectors = np.zeros((size + 1, max(len(numbers) // max(len(items), 1), 1)))
        vectors[items.to_numpy()] = numbers.to_numpy().reshape(-1, vectors.shape[1])
        largest = np.abs(vectors).max(axis=1, keepdims=True)
        np.divide(vectors, largest, out=vectors, where=largest > 0)  # so that no square overflows or vanishes
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(np.divide(vectors, norms, out=vectors, where=norms > 0))

    @classmethod
    def of_tags(cls, items: pl.Series, tags: pl.Series, size: int) -> Self:
        """From the distinct pairs of an item and a tag."""
        from scipy import sparse

        item, tag = items.to_numpy(), tags.rank("dense").to_numpy().astype(np.int64) - 1
        weights = 1 / np.sqrt(np.bincount(item)[item])
        matrix = sparse.csr_array((weights, (item, tag)), (size + 1, tag.max(initial=0) + 1))
        return cls(matrix.toarray() if matrix.shape[1] <= _DENSE_TAGS else matrix)

    @property
    def has_features(self) -> pl.Series:
        return pl.Series("has_features", abs(self.matrix).sum(axis=1)[:-1] > 0)

    def similarity(self, lists: Groups, items: pl.Series, with_features: pl.Series) -> pl.Series:
        """For each list, Σ cosine over its pairs, as (‖Σv‖² − Σ‖v‖²) / 2. The series have a value for each row."""
        from scipy import sparse

        size, lengths = self.matrix.shape[0], lists.lengths
        if not len(lists):
            return pl.Series(dtype=pl.Float64)
        entries = np.ones(len(items)), items.fill_null(size - 1).to_numpy(), np.append(0, lengths.cumsum())
        holds = sparse.csr_array(entries, (len(lists), size))
        is_dense = isinstance(self.matrix, np.ndarray)
        step = max(_CELLS // (self.matrix.shape[1] if is_dense else 16 * len(items) // len(lists)), 1)
        sums = (holds[start : start + step] @ self.matrix for start in range(0, len(lists), step))
        squares = [np.einsum("ij,ij->i", part, part) if is_dense else (part * part).sum(axis=1) for part in sums]
        pairs = (np.concatenate(squares) - np.add.reduceat(with_features.to_numpy(), lists.starts, dtype=float)) / 2
        return pl.Series(np.where(np.abs(pairs) < 1e-13 * lengths, 0, pairs))
