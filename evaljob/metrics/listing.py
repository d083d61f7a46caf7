"""The registry as text: the list that `evaljob metrics` prints, and the reference page."""

from collections.abc import Iterator

from evaljob.metrics.registry import DEFINITIONS, Definition, parse
from evaljob.metrics.schemas import TABLES

_KINDS = {"mean": "mean over users", "pooled": "pooled over rows", "global": "one value for all users, without tests"}

_INTRODUCTION = """# Metrics

<!-- Made by `evaljob metrics --markdown`; edit the metrics' docstrings instead. -->

Write a metric as `name`, `name@k` or `name(option=value)@k`, in any letter case. It is stored in lower case, without
spaces or default options. Without `@k` it takes the whole list, and k is that list's last position. The
accuracy metrics, from `precision` to `mpr`, also take `threshold=`, which replaces the input's: `map(threshold=2)`.
So do those of a [log's rows](rankers.md), but for `ips` and `snips`.

R is the number of a user's relevant items, and hits are those in the first k positions. y is a rating, ŷ its
prediction, and N the number of a user's ratings. On a log's rows, y is 1 if the row is relevant, and p is the score.
The catalogue is `[items]`, else the items of `[train]` and
`[truth]`. A `[log]` stands in for truth and recommendations. The [rules](rules.md) cover ties, repeats and missing
lists, and [your own metrics](plugins.md) use the same decorator as these.
"""


def _facts(name: str, definition: Definition) -> tuple[str, str]:
    """How to write the metric, and its direction, kind, inputs and options."""
    found = parse(name + "@10" * (definition.cutoff == "required"))
    options = [
        f"{option}={'|'.join(definition.choices(option)) or ('COLUMN' if option == 'by' else default)}"
        for option, default in definition.defaults.items()
    ]
    usage = name + (f"({', '.join(options)})" if options else "")
    usage += {"optional": "[@k]", "required": "@k", "none": ""}[definition.cutoff]
    good = "No good direction" if found.direction == "neither" else f"{found.direction.capitalize()} is better"
    return usage, f"{good}; {_KINDS[found.kind]}; needs {', '.join(found.needs)}."


def as_text() -> str:
    def entries() -> Iterator[str]:
        for name, definition in DEFINITIONS.items():
            usage, facts = _facts(name, definition)
            yield f"{usage}\n    {definition.text[0]}\n    {facts}\n"

    return "\n".join(entries())


def as_markdown() -> str:
    def cells(*texts: str) -> str:
        return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"

    lines = [_INTRODUCTION, "An option's first value is its default. [Slices](slices.md) explains `by` and `users`.\n"]
    lines += [cells("Metric", "Formula", "Direction, kind and inputs", "Edge cases and source"), "|---" * 4 + "|"]
    for table in TABLES:
        for name, definition in DEFINITIONS.items():
            if definition.table == table and definition.is_built_in:
                usage, facts = _facts(name, definition)
                lines.append(cells(f"`{usage}`", definition.text[0], facts, " ".join(definition.text[1:])))
    lines.append("\n## The tables that metrics read")
    for name, described in TABLES.items():
        lines += [f"\n### `{name}`\n\n{described.rows}\n", cells("Column", "Of", "Holds"), "|---" * 3 + "|"]
        lines += [cells(f"`{column}`", "row", text) for column, text in described.columns.items()]
        lines += [cells(f"`{column}`", "user", text) for column, text in described.user_columns.items()]
    return "\n".join(lines) + "\n"
