"""What Polars leaves undone in a Parquet file: it verifies no checksum, believes the footer, and lacks some types."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from evaljob import storage

# A page's header opens with three integers, in Thrift's compact form. A fourth is its checksum.
_HEADER_WITH_CHECKSUM = re.compile(rb"(\x15[\x80-\xff]*[\x00-\x7f]){4}")
_VARIANT = re.compile(r"struct<(value: binary( not null)?, )?metadata: binary")
_LACKING = re.compile(r"list_view<|decimal256\((39|[4-7]\d)")  # Polars' decimals end at 38 digits


@dataclass(frozen=True)
class ParquetFile:
    """`leaves` are the numbers of stored columns; a nested column has several."""

    path: str
    footer: Any

    @classmethod
    def open(cls, path: str) -> "ParquetFile":
        with storage.open_file(path) as stream:
            return cls(path, pq.read_metadata(stream))

    @cached_property
    def groups(self) -> dict[int, Any]:
        """The row groups that hold rows, by their number."""
        return {at: group for at in range(self.footer.num_row_groups) if (group := self.footer.row_group(at)).num_rows}

    def leaves(self, columns: Collection[str]) -> list[int]:
        prefixes = tuple(f"{column}." for column in columns)
        return [at for at, leaf in enumerate(self.footer.schema) if f"{leaf.path}.".startswith(prefixes)]

    @cached_property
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

    @property
    def _readable(self) -> pa.Schema:
        return pa.schema(field for field in self.footer.schema.to_arrow_schema() if field.name not in self.odd_columns)

    def schema(self) -> pl.Schema:
        """An odd column has an extension type, which is refused if the job uses it."""
        odd = {name: pl.Extension(kind, pl.Null()) for name, kind in self.odd_columns.items()}
        return pl.Schema({**pl.Schema(self._readable), **odd})

    def verify(self, columns: Collection[str]) -> None:
        """Raises if these columns have too many or too few values, or a page of theirs fails its checksum."""
        leaves, groups = self.leaves(columns), list(self.groups.values())
        flat = [at for at in leaves if not self.footer.schema.column(at).max_repetition_level]
        if any(group.column(at).num_values != group.num_rows for group in groups for at in flat):
            raise pa.ArrowInvalid("its footer gives one row group several lengths")
        with storage.open_file(self.path) as stream:
            header = stream.read_at(24, groups[0].column(leaves[0]).data_page_offset) if leaves and groups else b""
        for _ in self._batches(columns, self.groups) if _HEADER_WITH_CHECKSUM.match(header) else ():
            pass

    def false_claim(self, columns: Collection[str]) -> str | None:
        """What Polars would wrongly take from the footer, whatever it is told about statistics."""
        if self.footer.num_rows != sum(group.num_rows for group in self.groups.values()):
            return "the number of rows"
        for at, group in self.groups.items():
            for order in group.sorting_columns[:1]:
                if order.column_index in self.leaves(columns):
                    name = self.footer.schema.column(order.column_index).path
                    values = pl.concat(map(pl.DataFrame, self._batches([name], [at]))).to_series()
                    if not values.is_sorted(descending=order.descending, nulls_last=not order.nulls_first):
                        return f"the order of {name!r}"
        return None

    def copy(self, path: str) -> "ParquetFile":
        """The same rows without the odd columns, under a footer of our own."""
        with storage.create(path) as stream, pq.ParquetWriter(stream, self._readable) as writer:
            for batch in self._batches(self._readable.names, self.groups):
                writer.write_batch(batch)
        return self.open(path)

    def _batches(self, columns: Collection[str], groups: Iterable[int]) -> Iterator[Any]:
        for group in groups:
            with storage.open_file(self.path) as stream:  # anew, as a mapped file holds all that was read of it
                file = pq.ParquetFile(stream, metadata=self.footer, page_checksum_verification=True)
                yield from file.iter_batches(1 << 18, [group], list(columns))


def _is_zone(name: str) -> bool:
    try:
        pl.select(pl.lit(0, pl.Datetime).dt.convert_time_zone(name))
    except pl.exceptions.ComputeError:
        return False
    return True
