"""What a path says of a file: its keys, its model, and whether it is data at all."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from evaljob import storage

Keys = dict[str, str | None]

NULL_FOLDER = "_NULL_"  # Snowflake's partition of nulls
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_TEMPLATE = re.compile(r"\{(?:fold|date[^}]*)\}")
_FORMATS = "parquet|pq|parq|snappy|zstd|zst|lz4|gzip|gz|bz2|csv|tsv|txt|dat|jsonl|ndjson|json|trec|run|inter|out"
_SUFFIX = re.compile(rf"(\.({_FORMATS}))+$", re.I)

_ID = r"[0-9a-f]{8}-?[0-9a-f-]{24,}"
_PARTS = (
    rf"(part|data|chunk|shard)[-_.]?([mr]-)?(\d+|{_ID})([-_.].*)?",  # Spark, Hadoop, Dask, Arrow, DuckDB, Snowflake
    rf"(\d{{5,}}|(\d+_)?{_ID}|\d+_\d{{6}})([-_.](\d+|{_ID}|copy|data))*",  # Hive, Impala, Polars, pandas, Ray
    r"\d{8}_\d{6}_\d{5}_[a-z0-9]{5}([-_].*)?",  # Trino, Athena
    r"\d+\.part|run-.*-part-.*|HIVE_UNION_SUBDIR_\d+",  # Dask's CSV, Glue, Hive
)
_PART = re.compile("|".join(_PARTS))
# After a prefix of the user's own: Redshift, any, Beam, BigQuery, Snowflake.
_PART_NUMBER = re.compile(rf"[-_.]?(\d{{4}}_part_\d+|(?<=[-_.])part[-_.]?\d+|\d+-of-\d+|0\d{{11}}|{_ID}(_\d+){{3}})$")
# These could also be settings, as in 64.csv or als_64_10_1.csv, unless they start at zero.
_COUNTER = re.compile(r"(?<=/)\d+$|_\d+_\d+_\d+$")

# What tools leave beside data: markers, checksums, lists of files, and folders of their own.
_LITTER = re.compile(
    r"_SUCCESS.*|_(started|committed)_.*|_(common_|spark_)?metadata|_delta_log|\._(?!COPYING).*|.*\.crc|.*_\$folder\$"
    r"|(.*[-_.])?manifest|.*-manifest\.csv|_manifest\..*|.*\.metadata|Thumbs\.db|desktop\.ini|~\$.*"
    r"|\.(git|dvc|venv|cache|snapshot|ipynb_checkpoints|Trash.*)|__MACOSX|__pycache__"
)
# Folders in which a job keeps its files until all are written, and files on their way to another name.
_STAGING = re.compile(
    r"_temporary.*|__magic.*|_(task_)?tmp\..*|[._](spark|hive|trino|presto|impala_insert|emrfs)[-_]staging.*"
    r"|\.temp-beam.*|beam-temp-.*"
)
_DRAFT = re.compile(r"\.?(.+?)(\.(te?mp|_COPYING_|partial|(file)?part|crdownload|inprogress.*)|_\.gstmp)")
_COPY = re.compile(r"\.(.+)\.\w{6}|(.+)\.(?!\d+$)[0-9a-fA-F]{8}")  # by rsync and the AWS CLI


def is_staging(name: str) -> bool:
    return bool(_STAGING.fullmatch(name))


def finished_name(name: str) -> str | None:
    """What a file will be called once it is written or copied; None if it has that name already."""
    if (draft := _DRAFT.fullmatch(name)) and is_data(draft[1]):
        return draft[1]
    return final if (copy := _COPY.fullmatch(name)) and _SUFFIX.search(final := copy[1] or copy[2]) else None


def is_partition(name: str) -> bool:
    return "=" in name or name in (NULL_FOLDER, _NULLS[0])


def is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(name))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and not is_partition(name))


def is_part(name: str) -> bool:
    return own_name(name) != _SUFFIX.sub("", name)


def is_data(name: str) -> bool:
    return bool(_SUFFIX.search(name)) or is_part(name.lstrip("_."))


def own_name(name: str) -> str:
    """A file's or folder's name without its suffixes and its number as a part: nothing for part-0.parquet."""
    name = _SUFFIX.sub("", name)
    return "" if _PART.fullmatch(name) else _PART_NUMBER.sub("", name)


def keys_in(folder: str) -> Keys:
    pairs = (name.split("=", 1) for name in folder.split("/") if "=" in name)
    return {unquote(key): None if value in _NULLS else unquote(value) for key, value in pairs}


def counted_from_zero(paths: Iterable[str]) -> set[str]:
    """How the paths start whose files are named 0, 1, 2 without a gap, or have a first part PREFIX_0_0_0."""
    counters = defaultdict[str, set[str]](set)
    for found in filter(None, (_COUNTER.search(_SUFFIX.sub("", path)) for path in paths)):
        counters[found.string[: found.start()]].add(found[0].lstrip("0") or "0")
    return {start for start, seen in counters.items() if "_0_0_0" in seen or seen == {*map(str, range(len(seen)))}}


def patterns_of(template: str, path: str) -> list[str]:
    """The template's names, one for each name of a path that it matches."""
    patterns = re.split(r"/(?!\./)", template)  # START stays with the name before it
    if "**" in patterns:
        at = patterns.index("**")
        patterns[at : at + 1] = ["*"] * (path.count("/") - len(patterns) + 2)
    return patterns


def model_of(match: storage.Entry, template: str, counted: Collection[str]) -> tuple[str, str]:
    """A match's model and where it is from: what the first wildcard matched, else the last name that is its own."""
    path, above = match.path, template.rpartition(storage.START)[0]
    if not match.is_folder and own_name(match.name) and (start := _COUNTER.sub("", _SUFFIX.sub("", path))) in counted:
        path = start
    parts, patterns = path.split("/"), patterns_of(template.replace(storage.START, "/"), path)
    patterns = patterns if len(patterns) == len(parts) else parts
    wild = [at for at, pattern in enumerate(patterns) if re.search(r"[*?\[]", pattern) and pattern != parts[at]]
    for at in (*wild, *reversed(range(above.count("/") + 1, len(parts)))):
        shown = _without_templates(parts[at], patterns[at])
        name = re.sub(r"[-_.]?(fold[-_=]?|date=)?\{\}", "", own_name(shown)).strip("-_.")
        is_key = is_partition(shown) and (match.is_folder or at < len(parts) - 1)
        if name and not is_key and not _PART.fullmatch(name):
            folder = "/".join(map(_without_templates, parts[:at], patterns))
            return name.removeprefix("model="), posixpath.join(folder, own_name(shown) if is_part(shown) else shown)
    return "model", above or "/"


def _without_templates(part: str, pattern: str) -> str:
    """With {} for its date and fold: they are not part of a model's name."""
    if not (templates := _TEMPLATE.findall(pattern)):
        return part
    fillers = ("(.+)" if template == "{fold}" else r"(\d{4}-\d\d-\d\d)" for template in templates)
    fragments = zip(_TEMPLATE.split(pattern), (*fillers, ""), strict=True)
    if match := re.fullmatch("".join(fnmatch.translate(text)[:-2] + filler for text, filler in fragments), part):
        for group in range(len(templates), 0, -1):
            part = f"{part[: match.start(group)]}{{}}{part[match.end(group) :]}"
    return part
