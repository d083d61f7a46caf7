"""SQL to a parse tree and back, refusing what is wrong for any file."""

import functools
from typing import Any, ClassVar

from sqlglot import TokenType, exp, generator, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError

from evaljob.errors import InputError

OTHER_ROWS = "looks at other rows, in {}. Compare each row with fixed values."
_SPECIAL_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "TRIM")
_OPERATORS = {"~": TokenType.RLIKE, "//": TokenType.DIV, "<=>": TokenType.NULLSAFE_EQ}
_AGGREGATES = {name.lower() for kind in exp.ALL_FUNCTIONS if issubclass(kind, exp.AggFunc) for name in kind.sql_names()}
_OF_MANY_ROWS = {*_AGGREGATES, "all", "unnest", "explode", "columns"}  # once they have types, Polars finds the others
_CHANGING = ("now", "today", "random", "rand", "uuid", "current_date", "current_time", "current_timestamp")


class _AsWritten(Dialect):
    """Polars' SQL. It leaves functions under the names that Polars knows; sqlglot would respell them."""

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ['"', "`"]
        KEYWORDS: ClassVar[Any] = {**tokens.Tokenizer.KEYWORDS, **_OPERATORS}

    class Parser(parser.Parser):
        FUNCTIONS: ClassVar[Any] = {}
        FUNCTION_PARSERS: ClassVar[Any] = {name: parser.Parser.FUNCTION_PARSERS[name] for name in _SPECIAL_SYNTAX}

    class Generator(generator.Generator):
        TRANSFORMS: ClassVar[Any] = {
            exp.RegexpLike: lambda self, node: self.binary(node, "~"),
            exp.RegexpILike: lambda self, node: self.binary(node, "~*"),
            exp.IntDiv: lambda self, node: self.binary(node, "//"),
            exp.Any: lambda self, node: f"ANY{self.sql(node, 'this')}",
        }


@functools.lru_cache(maxsize=32)
def parse(sql: str, key: str) -> exp.Expr:
    """The tree of one expression, in brackets so that every part has a parent. It is shared: copy it to change it."""
    try:
        tree, *others = _AsWritten().parse(sql)
    except (SqlglotError, RecursionError) as error:
        raise _unreadable(sql, key, str(error).splitlines()[0]) from None
    if tree is None or others or isinstance(tree, exp.Alias | exp.Aliases):
        raise _unreadable(sql, key, "it is not one expression. Is an AND or an OR missing?")
    tree = exp.Paren(this=tree)
    for node in tree.walk():
        if fault := _fault(node):
            raise InputError(f"{key} = {sql!r} {fault}")
    return tree


def columns(tree: exp.Expr) -> list[str]:
    return list(dict.fromkeys(map(column_name, tree.find_all(exp.Column, bfs=False))))


def column_name(column: exp.Column) -> str:
    """In `a.b`, the column is a and b is its field."""
    return column.parts[0].name


def function_name(node: exp.Expr | None) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def for_polars(node: exp.Expr) -> str:
    """The SQL of a tree. Each comparison gets brackets, so that both parsers group it alike."""
    tree = exp.Paren(this=node.copy())
    for part in list(tree.walk()):
        if _is_comparison(part) and not isinstance(part.parent, exp.Paren | exp.Escape):
            part.replace(brackets := exp.Paren())
            brackets.set("this", part)
    return tree.sql(_AsWritten, identify=True, copy=False, comments=False)


def _unreadable(sql: str, key: str, cause: str) -> InputError:
    return InputError(
        f"Cannot read {key} = {sql!r} as SQL: {cause} Text and dates take 'single quotes', "
        'and a column named like a word of SQL takes "double quotes".'
    )


def _fault(node: exp.Expr) -> str | None:
    name = function_name(node)
    # Files are filtered fragment by fragment, so the result would depend on their layout.
    if isinstance(node, exp.Query | exp.Window | exp.Star | exp.Unnest) or name in _OF_MANY_ROWS:
        return OTHER_ROWS.format(node.sql())
    if name in _CHANGING:
        return f"changes from run to run, in {node.sql()}. Use fixed values, or '{{date}}' for the run's date."
    if _is_comparison(node) and _is_comparison(node.parent):
        return "chains comparisons. Join them with AND, as in 0 < x AND x < 10."
    if date := _bare_date(node):
        return f"has {date} without quotes, which SQL takes for arithmetic. Quote dates and templates: '{date}'."
    return None


def _is_comparison(node: exp.Expr | None) -> bool:
    return isinstance(node, exp.Predicate) and not isinstance(node, exp.SubqueryPredicate)


def _bare_date(node: exp.Expr) -> str | None:
    """Three whole numbers that look like 2026-03-01 or 1/3/2026."""
    if not isinstance(node, exp.Sub | exp.Div) or type(node.this) is not type(node):
        return None
    parts = [node.this.this, node.this.expression, node.expression]
    if not all(isinstance(part, exp.Literal) and part.is_int for part in parts):
        return None
    first, middle, last = (len(part.name) for part in parts)
    is_date = middle <= 2 and ((min(first, last) <= 2 and max(first, last) == 4) or first == middle == last == 2)
    return node.sql().replace(" ", "") if is_date else None
