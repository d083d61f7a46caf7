"""Names only suggest which files are one model. The rows must agree: parts divide users, and models share them."""

import functools
import itertools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

import polars as pl

from evaljob import storage
from evaljob.errors import InputError, examples
from evaljob.grouping import grouped
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.discovery import names
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.scanning import collect, scan
from evaljob.inputs.sources import LABELS
from evaljob.notices import Notice

_DATE = re.compile(r"20\d\d([-_/]?)[01]\d\1[0-3]\d([-_/T]?[0-2]\d([-_:]?\d\d){0,2})?(?!\d)")
_PART_NUMBER = re.compile(r"(part|data|chunk|shard)[-_.]?\d+|(?<![^/_-])c?0\d{2,}")
_NUMBERED_MODEL = re.compile(r"(?i)(?<![a-z])(v|version|model|run|seed|fold|epoch|exp|trial|arm|variant)[-_.]?\d")
_DIVIDING_KEY = re.compile(r"(?i)(.*[-_])?(bucket|part|partition|shard|chunk|batch|block|hash)([-_]?id)?|item.*")
_ENDINGS = (r"[-_.\d]+$", r"[\W\d_].*", r".+")  # by which a model's parts may differ: als_0, als_north, north
_SAMPLE = 1_000  # values kept of each fragment

Templates = Mapping[str, str]  # by file: the path that the job gave for it


def check_merged(input: str, fragments: list[Fragment], templates: Templates) -> Iterator[Notice]:
    """Refuse files that are read as one model, by their path, but look like several."""
    # Beside another model=NAME folder, such a folder says for certain what belongs together.
    has_keys = len({fragment.source.labels["model"] for fragment in fragments if not fragment.source.name_origin}) > 1
    for own in grouped(fragments, lambda fragment: tuple(fragment.source.labels.items())).values():
        source, named = own[0].source, grouped(own, lambda fragment: _label(fragment.source.name))
        if len(named) > 1 and (source.name_origin or not has_keys):
            yield from _check_names(input, named, templates)
        if DECLARED[input].is_read_by_model and not _common(own, "rank") and (clash := _scored_twice(own)):
            raise InputError(f"[{input}] {_as_one(clash, templates)}")  # ranks that clash are refused later


def _scored_twice(fragments: list[Fragment]) -> tuple[str, str] | None:
    """Repeated writes may share users, but not their items. Folders such as lr=0.1 may not even share users."""
    if "item_id" not in (columns := _common(fragments, "user_id", "item_id")):
        return None
    writes = grouped(fragments, lambda fragment: _PART_NUMBER.sub("", fragment.source.name))
    settings = grouped(fragments, lambda fragment: _settings(fragment.source.name))
    clash = _overlap(settings.values(), _common(fragments, "user_id"), 4, least=0.05)
    return clash or _overlap(writes.values(), columns, 4, least=0.05)


def _settings(path: str) -> frozenset[tuple[str, str | None]]:
    """The keys of a path, less those that are named as a way to divide rows."""
    keys = names.keys_in(posixpath.dirname(path))
    return frozenset((key, value) for key, value in keys.items() if not _DIVIDING_KEY.fullmatch(key))


def _check_names(input: str, named: dict[str, list[Fragment]], templates: Templates) -> Iterator[Notice]:
    (first, *_), (second, *_), *_ = named.values()
    files = first.source.name, second.source.name
    columns = _common([fragment for group in named.values() for fragment in group], *_unique_in_model(input))
    are_words, are_counted = len({re.sub(r"[\W\d_]", "", label) for label in named}) > 1, _are_counted(named)
    # Without ids nothing shows that they are parts; nor do separate users, which an experiment's arms have too.
    if (not columns and not are_counted) or (are_words and DECLARED[input].has_arms):
        raise InputError(f"[{input}] {_as_one(files, templates)}")
    has_loose_scores = "score" in first.source.columns and not {"rank", "items"} & {*first.source.columns}
    may_share = DECLARED[input].has_several_lists or (are_counted and has_loose_scores)
    if not may_share and (clash := _overlap(named.values(), columns, 2 if are_counted else 16)):
        raise InputError(f"[{input}] {_as_one(clash, templates)}")
    if are_words:
        message = _as_one(files, templates)
        yield Notice(input, "merged_files", message, "warning", len(named), first.source.labels["model"])


def refuse_divided(input: str, fragments: list[Fragment], templates: Templates) -> None:
    """Refuse neighbours that are read as several models, by their names, but divide the rows of one between them."""
    by_folder = grouped(fragments, lambda fragment: posixpath.dirname(fragment.source.name_origin or ""))
    for folder, near in by_folder.items():
        models = grouped(near, lambda fragment: fragment.source.labels["model"])
        columns = [name for name in _common(near, *_unique_in_model(input)) if name not in LABELS]
        for ending in _ENDINGS if columns else ():
            families = grouped(models, functools.partial(re.sub, ending, ""))
            for stem, family in families.items():
                # Unrelated models may number their ranks differently.
                if _are_disjoint([models[model] for model in family], columns if stem else columns[:1]):
                    path = models[family[0]][0].source.name
                    each, one = _fixes(path, templates[path], folder.count("/") + 1, families)
                    raise InputError(
                        f"[{input}] would have the models {examples(family)}, but they divide the rows between "
                        f'them, as parts do. If they are parts of one model, write path = "{one}". '
                        f'If each is a model, check their ids, or write path = "{each}".'
                    )


def _unique_in_model(input: str) -> tuple[str, ...]:
    """The columns whose values models share, and parts of one do not."""
    return ("user_id", "item_id", "row_id") if "row_id" in DECLARED[input].columns else ("user_id", "rank")


def _are_disjoint(groups: list[list[Fragment]], columns: list[str]) -> bool:
    # The first rows usually settle it. Then in both orders, as a large model's sample may miss all of a small one.
    heads = [[group[0].part(0, min(group[0].rows, _SAMPLE))] for group in groups]
    if len(groups) < 2 or any(_overlap(attempt, columns) for attempt in (heads, groups, groups[::-1])):
        return False
    filled = (any(collect(one, scan(one, columns).head(1)).height for one in group) for group in groups)
    return sum(filled) > 1  # `where` may leave a model nothing


def _label(path: str) -> str:
    """A path without its partitions, dates and numbers of parts. What is left may name a model."""
    *folders, file = _DATE.sub("", path).split("/")
    kept = (name for name in folders if not names.is_partition(name) and not re.fullmatch(r"(part.|HIVE_\D+)\d+", name))
    return "/".join(filter(None, [*kept, names.own_name(file)]))


def _are_counted(labels: Collection[str]) -> bool:
    """Whether they differ only in numbers that count from 0 or 1 without a gap, as batch_0 and batch_1 do."""
    start = len(posixpath.commonpath(list(labels)))
    if len({re.sub(r"\d+", "0", label) for label in labels}) > 1 or _NUMBERED_MODEL.search(min(labels)[start:]):
        return False
    places = zip(*(map(int, re.findall(r"\d+", label)) for label in labels), strict=True)
    return all(len(seen) == 1 or (min(seen) < 2 and max(seen) - min(seen) < len(seen)) for seen in map(set, places))


def _common(fragments: list[Fragment], *wanted: str) -> list[str]:
    """Those of the wanted columns that all have, with the labels that tell their lists apart."""
    sources = {fragment.source for fragment in fragments}
    found = [
        name for name in (*wanted, *LABELS) if all(name in one.columns and not one.is_list(name) for one in sources)
    ]
    return found if set(found) & set(wanted) else []


def _overlap(
    groups: Collection[list[Fragment]], columns: list[str], most: int | None = None, least: float = 0
) -> tuple[str, str] | None:
    """Files of two groups with values in common: over `least` of them, and more than a cut between files makes.

    It reads the first fragment of each group, then the second of each, up to `most`.
    """
    if len(groups) < 2 or not columns:
        return None
    turns = itertools.zip_longest(*groups)
    fragments = [(group, fragment) for turn in turns for group, fragment in enumerate(turn) if fragment][:most]
    seen = pl.DataFrame(schema={"key": pl.UInt64, "group": pl.Int32, "file": pl.String})
    is_mixed = len({tuple(fragment.source.types[name] for name in columns) for _, fragment in fragments}) > 1
    values = pl.all().cast(pl.String).str.replace(r"\.0+$", "") if is_mixed else pl.all()
    for group, fragment in fragments:
        rows = scan(fragment, columns).with_columns(pl.selectors.categorical().cast(pl.String))
        keys = collect(fragment, rows.select(key=pl.struct(values).hash()))
        keys = keys.unique() if len(columns) == 1 else keys  # a user has many rows
        others = seen.filter(pl.col("group") != group)
        hits = keys.filter(pl.col("key").is_in(others["key"].implode()))
        shared, size = others.join(hits, on="key", how="semi"), min(others.height, keys.height)
        if shared.height and shared.height >= max(min(3, size / 2), least * size):
            return shared["file"][0], fragment.source.name
        seen.vstack(
            keys.bottom_k(_SAMPLE, by="key").with_columns(group=group, file=pl.lit(fragment.source.name)), in_place=True
        )
    return None


def _as_one(files: tuple[str, str], templates: Templates) -> str:
    same = (ours == theirs for ours, theirs in zip(files[0].split("/"), files[1].split("/"), strict=False))
    each, one = _fixes(files[0], templates[files[0]], [*same].index(False))
    return (
        f"{files[0]} and {files[1]} are given as one model, but look like two. If each is a model, "
        f'write path = "{each}". If they are one, write path = "{one}". If one is out of date, remove it.'
    )


def _fixes(path: str, template: str, at: int, stems: Collection[str] = ()) -> tuple[str, str]:
    """The template, changed so that each name at depth `at` is a model, and so that they are parts of one."""
    patterns = names.patterns_of(template, path)
    patterns += [*path.split("/")[len(patterns) : at], "*"][: max(at + 1 - len(patterns), 0)]
    patterns[at] = patterns[at] if "*" in patterns[at] else "*"

    def marked(depth: int, name: str) -> str:
        return "/".join([*patterns[:depth], name, *patterns[depth + 1 :]])

    each = marked(at, patterns[at].replace("*", "{model}", 1))
    if stems and all(stems):
        return each, marked(at, f"{{model:{'|'.join(stems)}}}*{patterns[at].partition('*')[2]}")
    for depth in range(at - 1, 2 * storage.is_remote(path), -1):
        key, name = re.findall(r"(model=)?(.*)", patterns[depth])[0]
        if "*" in name and "=" not in name:
            return each, marked(depth, key + name.replace("*", "{model}", 1))
        if not re.search(r"[={?\[]", name):
            is_given = patterns[depth] in template or not key  # else it has neighbours, which are to stay
            return each, marked(depth, key + re.sub("^[^/]+", r"{model:\g<0>}" if is_given else "{model}", name))
    return each, "a folder of their own"
