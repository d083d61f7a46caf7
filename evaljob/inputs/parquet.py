"""What Polars leaves undone in a Parquet file: it verifies no checksum, believes the footer, and lacks some types."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.errors import InputError
from evaljob.notices import Notice

# A page's header opens with three integers, in Thrift's compact form. A fourth is its checksum.
_HEADER_WITH_CHECKSUM = re.compile(rb"(\x15[\x80-\xff]*[\x00-\x7f]){4}")
_VARIANT = re.compile(r"struct<(value: binary( not null)?, )?metadata: binary")
_LACKING = re.compile(r"list_view<|decimal256\((39|[4-7]\d)")  # Polars' decimals end at 38 digits


class WrongFooter(InputError):
    """Rows contradict their file's footer. The job is then planned again, from the rows alone."""

    def __init__(self, input: str, file: str, claim: str) -> None:
        super().__init__(input, file, claim)
        message = f"The footer of {file} is wrong about {claim}, so no footer was believed. That takes longer."
        self.notice = Notice(input, "wrong_footer", message)

    def __str__(self) -> str:
        return self.notice.message


@dataclass(frozen=True)
class ParquetFile:
    """`leaves` are the numbers of stored columns; a nested column has several."""

    path: str
    footer: Any

    @classmethod
    def open(cls, path: str) -> "ParquetFile":
        with storage.open_file(path) as stream:
            return cls(path, pq.read_metadata(stream))

    @property
    def groups(self) -> list[Any]:
        return [self.footer.row_group(at) for at in range(self.footer.num_row_groups)]

    def leaves(self, columns: Collection[str]) -> list[int]:
        prefixes = tuple(f"{column}." for column in columns)
        return [at for at, leaf in enumerate(self.footer.schema) if f"{leaf.path}.".startswith(prefixes)]

    def odd_columns(self) -> dict[str, str]:
        """The columns that would keep Polars from opening the file, with their types."""
        intervals = [f"{leaf.path}." for leaf in self.footer.schema if leaf.converted_type == "INTERVAL"]
        odd = {}
        for field in self.footer.schema.to_arrow_schema():
            if any(path.startswith(f"{field.name}.") for path in intervals):
                odd[field.name] = "INTERVAL"
            elif _VARIANT.search(str(field.type)):
                odd[field.name] = "VARIANT"
            elif _LACKING.search(str(field.type)) or not all(map(_is_zone, re.findall("tz=(.*?)]", str(field.type)))):
                odd[field.name] = str(field.type)
        return odd

    def schema(self, odd: dict[str, str]) -> pl.Schema:
        """An odd column has an extension type, which is refused if the job uses it."""
        stored = self.footer.schema.to_arrow_schema()
        plain = pl.Schema(pa.schema(field for field in stored if field.name not in odd))
        return pl.Schema({**plain, **{name: pl.Extension(kind, pl.Null()) for name, kind in odd.items()}})

    def verify(self, columns: Collection[str]) -> None:
        """Raises if these columns have too many or too few values, or a page of theirs fails its checksum."""
        leaves, groups = self.leaves(columns), [group for group in self.groups if group.num_rows]
        flat = [at for at in leaves if not self.footer.schema.column(at).max_repetition_level]
        if any(group.column(at).num_values != group.num_rows for group in groups for at in flat):
            raise pa.ArrowInvalid("its footer gives one row group several lengths")
        if leaves and groups and self._has_checksum(groups[0].column(leaves[0])):
            for _ in self._batches(columns):
                pass

    def _has_checksum(self, chunk: Any) -> bool:
        with storage.open_file(self.path) as stream:
            return bool(_HEADER_WITH_CHECKSUM.match(stream.read_at(24, chunk.data_page_offset)))

    def false_claim(self, columns: Collection[str]) -> str | None:
        """What Polars would wrongly take from the footer, whatever it is told about statistics."""
        groups, leaves = self.groups, self.leaves(columns)
        if self.footer.num_rows != sum(group.num_rows for group in groups):
            return "the number of rows"
        for at, group in enumerate(groups):
            for order in group.sorting_columns[:1]:
                if order.column_index in leaves and not self._is_sorted(at, order):
                    return f"the order of {self.footer.schema.column(order.column_index).path!r}"
        return None

    def _is_sorted(self, group: int, order: Any) -> bool:
        with storage.open_file(self.path) as stream:
            name = self.footer.schema.column(order.column_index).path
            values = pl.DataFrame(pq.ParquetFile(stream, metadata=self.footer).read_row_group(group, [name]))
        return values.to_series().is_sorted(descending=order.descending, nulls_last=not order.nulls_first)

    def copy(self, path: str, without: Collection[str]) -> "ParquetFile":
        """The same rows under a footer of our own."""
        schema = pa.schema(field for field in self.footer.schema.to_arrow_schema() if field.name not in without)
        with storage.create(path) as stream, pq.ParquetWriter(stream, schema) as writer:
            for batch in self._batches(schema.names):
                writer.write_batch(batch)
        return self.open(path)

    def _batches(self, columns: Collection[str]) -> Iterator[Any]:
        for group in range(self.footer.num_row_groups):
            with storage.open_file(self.path) as stream:  # anew, as a mapped file holds all that was read of it
                file = pq.ParquetFile(stream, metadata=self.footer, page_checksum_verification=True)
                yield from file.iter_batches(1 << 18, [group], list(columns))


def _is_zone(name: str) -> bool:
    try:
        pl.select(pl.lit(0, pl.Datetime).dt.convert_time_zone(name))
    except pl.exceptions.ComputeError:
        return False
    return True
