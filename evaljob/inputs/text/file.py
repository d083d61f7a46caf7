"""A text file with the keys of its input, and its text in blocks."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from evaljob import storage
from evaljob.config import Input
from evaljob.errors import InputError, RunError
from evaljob.inputs.columns.names import could_be

BLOCK = 1 << 22  # characters parsed at a time
LINE = "\nline"  # a column that rows carry while they are read; no header can name it


@dataclass(frozen=True)
class TextFile:
    path: str
    input: str
    format: str
    spec: Input

    def stands_for(self, column: str, *ours: str) -> bool:
        return any(could_be(self.input, column, each, self.spec.columns) for each in ours)

    def blocks(self) -> Iterator[str]:
        """A few megabytes at a time, in whole lines that each end in \\n."""
        try:
            # Not mapped: mapped pages count as the worker's memory, which would then grow with the file.
            file = storage.open_file(self.path) if storage.is_remote(self.path) else pa.OSFile(self.path)
            with pa.input_stream(file, compression="gzip" if self.path.lower().endswith(".gz") else None) as stream:
                data = io.BufferedReader(stream, 1 << 20)
                encoding = "utf-16" if data.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
                text = io.TextIOWrapper(data, self.spec.encoding or encoding)
                while block := text.read(BLOCK) + text.readline():
                    # Files joined end to end each bring their byte-order mark.
                    yield block.replace("\ufeff", "") + ("" if block.endswith("\n") else "\n")
        except (UnicodeError, LookupError) as error:
            raise self.undecodable(error) from None
        except OSError as error:
            # Over a network the fault may pass, so a scheduler should try again. Damaged gzip will not mend.
            if storage.is_remote(self.path) and "zlib" not in str(error) and "compressed stream" not in str(error):
                raise RunError(f"Cannot read {self.path}: {error}") from None
            raise InputError(f"Cannot read {self.path}: {error}. If it is cut off or damaged, copy it again.") from None

    def undecodable(self, cause: object) -> InputError:
        return InputError(
            f"{self.path} is not {self.spec.encoding or 'UTF-8'} text ({cause}). Name its encoding under "
            f'[{self.input}], as in encoding = "cp1252" or "utf-16-le". A gzipped file\'s name must end in .gz.'
        )
