"""The metric decorator, and names such as `map(norm=min)@10` resolved to expressions."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import polars as pl

from evaljob.errors import InputError, unknown
from evaljob.metrics.schemas import (
    BIN_GAP,
    COLUMN_NEEDS,
    FLAGS,
    LABELLED,
    OF_JUDGMENTS,
    OF_WHOLE_LOG,
    PRECISION,
    TABLES,
    TableName,
)
from evaljob.metrics.terms import Term, shape_of, terms_in, total

Direction = Literal["higher", "lower", "neither"]
Cutoff = Literal["optional", "required", "none"]
Bounds = tuple[float, float]
Function = TypeVar("Function", bound=Callable[..., pl.Expr])

UNBOUNDED, SHARE, POSITIVE = (-math.inf, math.inf), (0.0, 1.0), (0.0, math.inf)
_NAME = re.compile(r"(\w+)(?:\((.*)\))?(?:@(\d{1,9}))?")
_BY = re.compile(r"(?is)[(,]\s*b\s*y\s*=([^,]*)[,)]")


@dataclass(frozen=True)
class Definition:
    function: Callable[..., pl.Expr]
    table: TableName
    direction: Direction
    cutoff: Cutoff
    bounds: Bounds

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("evaljob.")

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: option.default for name, option in inspect.signature(self.function).parameters.items()}

    @property
    def takes_threshold(self) -> bool:
        """Accuracy metrics do, unless the function has an option of that name itself."""
        return self.table in ("hits", "relevant", "impressions") and "threshold" not in self.defaults

    def kind(self, option: str) -> type:
        """`weight: float = 1` takes fractions too."""
        if option not in self.defaults:
            return float
        return float if get_type_hints(self.function).get(option) is float else type(self.defaults[option])

    def choices(self, option: str) -> tuple[str, ...]:
        annotation = get_type_hints(self.function).get(option)
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @property
    def text(self) -> list[str]:
        """The paragraphs of the docstring: the formula, then edge cases and source."""
        return [" ".join(part.split()) for part in (inspect.getdoc(self.function) or "").split("\n\n")]


@dataclass(frozen=True, eq=False)
class Metric:
    """A definition with its options and cutoff filled in. It travels to workers by value."""

    name: str
    table: TableName
    direction: Direction
    formula: str
    expression: pl.Expr
    terms: dict[str, Term] = field(default_factory=dict)
    k: int | None = None
    is_built_in: bool = True
    bounds: Bounds = UNBOUNDED  # that no value can pass
    threshold: float | None = None  # replaces that of the input
    covariate: str | None = None  # the column of [scores] that reduces its variance
    clip: float = math.inf  # the most that its option of that name lets a row weigh
    by: str = ""  # the column of [items] that groups them
    of_all_users: bool = False  # whether it counts the lists of users who are not evaluated too
    top_grade: int = 0  # of the rating scale; 0 if truth is to tell
    bins: int = 0  # of ece

    @property
    def kind(self) -> Literal["mean", "pooled", "global"]:
        if self.table == "exposure" or self.columns & {PRECISION, BIN_GAP}:
            return "global"
        return "pooled" if any(term.scope == "pooled" for term in self.terms.values()) else "mean"

    @cached_property
    def columns(self) -> set[str]:
        expressions = (self.expression, *(term.expression for term in self.terms.values()))
        return {name for expression in expressions for name in expression.meta.root_names()} - set(self.terms)

    @property
    def further(self) -> set[str]:
        """The columns that are not its table's, and so are read from truth or the log as they are."""
        if self.table not in TABLES or self.kind == "global":
            return set()
        return self.columns - {*TABLES[self.table].columns, *TABLES[self.table].user_columns} - OF_WHOLE_LOG

    @property
    def is_of_rows(self) -> bool:
        """Of a log's rows, whatever their lists and their order."""
        return self.table != "scores" and TABLES[self.table].needs == ("log",)

    @property
    def is_of_whole_log(self) -> bool:
        return not self.columns.isdisjoint(OF_WHOLE_LOG)

    @property
    def needs_items(self) -> bool:
        return self.table in ("list", "exposure") or not self.columns.isdisjoint({*COLUMN_NEEDS, "cascade"})

    @property
    def is_sliced(self) -> bool:
        """Whether `slices` repeat it."""
        return self.table in ("hits", "relevant") and self.columns.isdisjoint(OF_JUDGMENTS)

    @property
    def needs(self) -> list[str]:
        if self.table == "scores":
            return ["scores"]
        extra = sorted({COLUMN_NEEDS[name] for name in self.columns if name in COLUMN_NEEDS})
        return [*TABLES[self.table].needs, *extra, *["items"] * bool(self.by)]


DEFINITIONS: dict[str, Definition] = {}


def metric(
    table: TableName = "hits",
    *,
    direction: Direction = "higher",
    cutoff: Cutoff = "optional",
    bounds: Bounds = UNBOUNDED,
) -> Callable[[Function], Function]:
    """Register a function that returns a Polars expression over one user's rows of `table`.

    The function's name is the metric's, its parameters (with defaults) are the options, and the first
    paragraph of its docstring is the formula.
    """
    if callable(table):
        raise InputError('Name the table that the metric reads, as in @metric("hits").')
    if table not in TABLES:
        raise unknown("table in @metric(...)", str(table), TABLES)
    if direction not in get_args(Direction):
        raise unknown("direction", direction, get_args(Direction))
    if cutoff not in get_args(Cutoff):
        raise unknown("cutoff", str(cutoff), get_args(Cutoff))

    if not bounds[0] < bounds[1]:
        raise InputError(f"The bounds of a metric are its lowest and highest value, as in (0, 1); got {bounds}.")

    def register(function: Function) -> Function:
        name = function.__name__.lower()
        if name in DEFINITIONS and DEFINITIONS[name].is_built_in:
            raise InputError(f"{name!r} is a built-in metric. Give your function another name.")
        definition = Definition(
            function, table, direction, "none" if table in ("ratings", "impressions") else cutoff, bounds
        )
        if bare := [option for option, default in definition.defaults.items() if default is inspect.Parameter.empty]:
            raise InputError(f"The option {bare[0]} of the metric {name} needs a default.")
        DEFINITIONS[name] = definition
        return function

    return register


def plain_name(text: str) -> str:
    """Letter case and blanks make no difference to a metric's name."""
    return "".join(text.lower().split())


def parse(text: str) -> Metric:
    """The metric that a job names. Its stored name has the options in order, without those at their defaults."""
    match = _NAME.fullmatch(plain_name(text))
    if match is None:
        raise InputError(f"Cannot read the metric {text!r}. Write name, name@k or name(option=value)@k.")
    name, k = match[1], int(match[3]) if match[3] else None
    if name not in DEFINITIONS:
        raise unknown("metric", name, DEFINITIONS)
    definition = DEFINITIONS[name]
    if k is not None and definition.cutoff == "none":
        raise InputError(f"The metric {name} takes no cutoff. Remove @{k}.")
    if k == 0 or (k is None and definition.cutoff == "required"):
        raise InputError(f"The metric {text!r} needs a cutoff of at least 1, as in {name}@10.")
    options = _options(name, definition, match[2] or "")
    if "by" in options and definition.is_built_in:  # a column's name stays as it is written
        options["by"] = _BY.findall(text)[0].strip()
    threshold = options.pop("threshold", None) if definition.takes_threshold else None
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"The threshold of {name} is {threshold}. Give a finite number.")
    written = options if threshold is None else options | {"threshold": repr(threshold).removesuffix(".0")}
    if "clip" in options and definition.table == "impressions":
        written = written | {"clip": repr(options["clip"]).removesuffix(".0")}
    changed = ",".join(
        f"{key}={value if key == 'by' else str(value).lower()}" for key, value in sorted(written.items())
    )
    stored = name + (f"({changed})" if changed else "") + (f"@{k}" if k else "")
    try:
        expression = definition.function(**options)
    except Exception as error:
        raise InputError(f"The metric {stored} is not valid: {error}") from error
    if not isinstance(expression, pl.Expr):
        raise InputError(f"The metric {name} must return a Polars expression, not {type(expression).__name__}.")
    try:
        if definition.table != "exposure" and shape_of(expression) == "aggregate":
            expression = total(expression)  # the term is its own sum
        described = stored, definition.table, definition.direction, definition.text[0]
        found = Metric(
            *described, expression, terms_in(expression), k, definition.is_built_in, definition.bounds, threshold
        )
        if not (found.is_built_in and found.is_of_whole_log):
            _check_expression(found)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The expression of the metric {stored} failed: {str(error).splitlines()[0]}") from error
    if found.table == "impressions" and threshold is not None and not found.columns & LABELLED:
        raise InputError(f"{name} reads the rating itself, so it takes no threshold. Set `rating` in [log].")
    if BIN_GAP in found.columns:
        return replace(found, bins=(definition.defaults | options)["bins"])
    if found.is_built_in:
        by, users = options.get("by", ""), options.get("users")
        found = replace(found, by=by, of_all_users=users == "all", top_grade=options.get("max", 0))
    return replace(found, clip=options.get("clip", math.inf)) if "weight" in found.columns else found


def _options(name: str, definition: Definition, text: str) -> dict[str, Any]:
    """The options that differ from their defaults, in their defaults' types."""
    defaults, options = definition.defaults | ({"threshold": None} if definition.takes_threshold else {}), {}
    for option in filter(None, text.split(",")):
        key, _, value = option.partition("=")
        if key not in defaults:
            raise unknown(f"option of {name}", key, defaults)
        if key in options:
            raise InputError(f"The option {key} of {name} is given twice.")
        kind = definition.kind(key)
        choices = ("true", "false") if kind is bool else definition.choices(key)
        if choices and value not in choices:
            raise unknown(f"{key} of {name}", value, choices)
        try:
            options[key] = value == "true" if kind is bool else kind(value)
        except (TypeError, ValueError):
            raise InputError(f"The option {key} of {name} takes a {kind.__name__}, not {value!r}.") from None
    return {key: value for key, value in options.items() if value != defaults[key]}


def _check_expression(found: Metric) -> None:
    """Refuse an expression that reads an unknown column, or whose value would depend on who shares a shard."""
    if found.is_of_whole_log:
        raise InputError(f"The metric {found.name} cannot build on roc_auc, pr_auc or ece. Ask for those by name.")
    table = TABLES[found.table]
    is_nested = any(terms_in(term.expression) for term in found.terms.values())
    outer = set(found.expression.meta.root_names()) - set(found.terms)
    if odd := outer - {*table.columns, *table.user_columns}:
        raise unknown(f"column in the metric {found.name}:", min(odd), [*table.columns, *table.user_columns])
    scopes = {term.scope for term in found.terms.values()}
    if found.kind == "global":
        is_valid = shape_of(found.expression) == "aggregate" and not scopes
    elif found.kind == "pooled":
        is_valid = scopes == {"pooled"} and not outer
    else:
        is_valid = outer <= set(table.user_columns) and ("ideal" not in scopes or found.table == "hits")
    # Anything but row-by-row arithmetic around the sums would mix the users of a shard.
    if is_nested or not is_valid or (found.kind != "global" and shape_of(found.expression) != "by_row"):
        raise InputError(
            f"The metric {found.name} must give one value for each user: an aggregate such as "
            "pl.col('hit').sum(), or arithmetic on total(...) and the user's columns, or on pooled(...) alone."
        )
    if not found.is_built_in:
        _try_out(found)


def _try_out(found: Metric) -> None:
    """Raise now what would otherwise show only after the work, or not at all."""
    for term in found.terms.values():
        shape_of(term.expression)
    if found.kind == "global":
        pl.DataFrame({name: [True if name in FLAGS else 1.0] for name in found.columns}).select(found.expression)
    elif found.kind == "pooled":
        # The formula is given the sums' means over users, so it must not depend on their scale.
        sums = pl.DataFrame({name: [math.sqrt(at), 4 * math.sqrt(at)] for at, name in enumerate(found.terms, 2)})
        small, large = sums.select(found.expression.cast(pl.Float64).fill_nan(0).fill_null(0)).to_series()
        if not math.isclose(small, large, abs_tol=1e-12):
            raise InputError(
                f"The metric {found.name} must be a ratio of pooled(...) sums, in which the number of users cancels. "
                "For a mean over rows, divide by pooled(pl.lit(1))."
            )
