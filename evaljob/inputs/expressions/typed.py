"""Gives each part of a parse tree its type, once, from the leaves up.

Text files and path keys have no types, and any column may hold dates. So each use of a column is read as what the SQL
does with it. Conversions become casts in the tree; those that SQL cannot say become `readings`.
"""

import functools
import re
from collections.abc import Callable, Iterator

import polars as pl
from sqlglot import exp

from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import times
from evaljob.inputs.columns.names import is_text, plain
from evaljob.inputs.expressions import syntax

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In)
_BITWISE = (exp.BitwiseAnd, exp.BitwiseOr)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, *_BITWISE)
_CHOOSING = ("coalesce", "ifnull", "nullif", "greatest", "least")
_OF_NUMBERS = ("abs", "ceil", "ceiling", "floor", "round", "trunc", "sign", "mod", "div")
_OF_FLOATS = ("pow", "power", "sqrt", "cbrt", "exp", "ln", "log", "log2", "log10", "log1p")
_OF_TIMES = ("year", "quarter", "month", "week", "day", "dayofweek", "dayofyear", "hour", "minute", "strftime")
_TIME_TYPES = ("date", "datetime", "timestamp", "timestamptz", "timestampntz")
_ISO_DAY = r"\d{4}-\d\d-\d\d"
# These read as dates, but are more often ids or versions: 20260305, 10-11-12, 1.2.30 and 2024.1.15.
_CODE = re.compile(r"\d+|\d\d?-\d\d?-\d\d|(?=[\d.]+$)(?!.*\.(19|20)\d\d$).*\b\d\b.*")

Nodes = list[exp.Expr]


class TypedSql:
    """`expression` reads the file's columns and the `readings`, each of which may read those before it."""

    def __init__(self, sql: str, key: str, rows: pl.LazyFrame, untyped: set[str], source: str) -> None:
        self._setting, self._source, self._rows, self._untyped = f"{key} = {sql!r}", source, rows, untyped
        self._schema = rows.collect_schema()
        self.readings: dict[str, pl.Expr] = {}
        tree = syntax.parse(sql, key).copy()
        self.columns = {self._resolve(column) for column in tree.find_all(exp.Column)}
        # A word that the SQL names, as in day != 'never', is null where its column is read as times or numbers.
        self._words = [node.name for node in tree.find_all(exp.Literal) if node.is_string and _is_word(node.name)]
        try:
            for node in reversed(list(tree.bfs())):
                self._type(node)
            if key == "where":
                self._as_conditions([tree.this])
            else:
                self._as_numbers([tree.this])
            self.expression = self._to_polars(tree)
            self._rows.clear().filter(self.expression.is_null()).collect()
        except pl.exceptions.PolarsError as error:
            raise self._misfit(f"{str(error).splitlines()[0]}. Quote text and dates, and not numbers.") from None

    def _resolve(self, column: exp.Column) -> str:
        name = syntax.column_name(column)
        fits = [name] if name in self._schema else [other for other in self._schema if plain(other) == plain(name)]
        if len(fits) != 1:
            hint = " Text takes 'single quotes'." if column.this.args.get("quoted") else ""
            raise InputError(f"{self._source}: in {self._setting}: {unknown('column', name, self._schema)}{hint}")
        column.parts[0].set("this", fits[0])
        return fits[0]

    def _type(self, node: exp.Expr) -> None:
        """Convert a node's operands to what it needs. They have had their turn."""
        name, operands = syntax.function_name(node), list(node.iter_expressions())
        if isinstance(node, exp.Column):
            if getattr(self._dtype(node), "time_zone", None):
                self._as_times([node])
        elif isinstance(node, _COMPARISONS):
            self._compare(operands)
        elif isinstance(node, exp.And | exp.Or | exp.Not) or self._joins_conditions(node):
            self._as_conditions(operands)
        elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            self._as_conditions([node.this])
        elif isinstance(node, _ARITHMETIC):
            self._calculate(node)
        elif isinstance(node, exp.Case):
            tests = [branch.this for branch in node.args["ifs"]]
            self._compare([node.this, *tests]) if node.this else self._as_conditions(tests)
            self._choose(node)
        elif isinstance(node, exp.If) and not isinstance(node.parent, exp.Case):
            self._as_conditions([node.this])
            self._choose(node)
        elif name in _CHOOSING:
            self._choose(node)
        elif name in _OF_NUMBERS:
            self._as_numbers(node.expressions[: 2 if name in ("mod", "div") else 1])
        elif name in _OF_FLOATS:
            self._as_numbers(node.expressions)
            for operand in list(node.expressions):
                _cast(operand, "double")
        elif isinstance(node, exp.Cast) and node.to.is_type(*_TIME_TYPES):
            self._as_times([node.this])
            node.set("to", exp.DataType.build("date" if node.to.is_type("date") else "timestamp"))
        elif isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.TEXT_TYPES):
            if self._is_untyped(node.this) and (numbers := self._numbers(node.this)) is not None:
                self._read(node.this, numbers)
        elif name == "date" and len(operands) == 1:  # Polars' DATE() takes only text in one spelling
            self._as_times(operands)
            node.replace(exp.Cast(this=node.expressions[0], to=exp.DataType.build("date")))
        elif name in (*_OF_TIMES, "extract", "date_part"):
            self._as_times([operands[0 if name in _OF_TIMES else -1]])
        elif name:
            self._to_polars(node)

    def _joins_conditions(self, node: exp.Expr) -> bool:
        """Whether it is & or | as in (a > 1) & (a < 5), and not between the bits of numbers."""
        dtypes = [*map(self._dtype, node.iter_expressions())] if isinstance(node, _BITWISE) else []
        return pl.Boolean in dtypes and not any(dtype.is_numeric() for dtype in dtypes)

    def _compare(self, operands: Nodes) -> None:
        values = [value for operand in operands for value in _values(operand)]
        dtypes = [self._dtype(value) for value in values]
        variables = [value for value in values if value.find(exp.Column)]
        if any(map(_is_time, dtypes)) or self._are_dates(values):
            self._as_times(values)
        elif len(variables) == 1 and all(dtype.is_numeric() for dtype in dtypes):
            return  # Polars compares a column with constants rightly, and can skip row groups if it stays bare
        elif any(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
            if set(dtypes) != {pl.Boolean()}:
                self._as_numbers(values)
        elif all(self._is_untyped(value) and self._numbers(value) is not None for value in values):
            self._as_numbers(values)

    def _choose(self, node: exp.Expr) -> None:
        """The values that CASE or COALESCE chooses from get one type. Text waits for what is done with the choice."""
        values = list(_values(node))
        dtypes = [self._dtype(value) for value in values]
        if any(map(_is_time, dtypes)):
            self._as_times(values)
        elif any(dtype.is_numeric() for dtype in dtypes) or syntax.function_name(node) in ("greatest", "least"):
            self._compare(values)
        elif pl.Boolean in dtypes:
            self._as_conditions(values)

    def _calculate(self, node: exp.Expr) -> None:
        operands = list(node.iter_expressions())
        others = [one for one in operands if not isinstance(one, exp.Interval) and self._dtype(one) != pl.Duration]
        is_difference = isinstance(node, exp.Sub) and self._are_dates(operands)
        if len(others) < len(operands) or is_difference or any(_is_time(self._dtype(one)) for one in others):
            self._as_times(others)
            return
        self._as_numbers(operands)
        for operand in list(node.iter_expressions()):
            if isinstance(node, exp.Div):
                _cast(operand, "double")
            elif operand.find(exp.Column) and self._dtype(operand) == pl.Int64:
                _cast(operand, "hugeint")  # so that nothing wraps around
        if isinstance(node, exp.Div | exp.Mod):  # 0 / 0 would be NaN, which is greater than every number
            node.set("expression", exp.Anonymous(this="NULLIF", expressions=[node.expression, exp.Literal.number(0)]))

    def _as_conditions(self, operands: Nodes) -> None:
        for value in [value for operand in operands for value in _values(operand)]:
            if self._is_untyped(value) and self._unread(value, _flags).is_empty():
                self._read(value, _flags(self._text(value)))
            elif self._dtype(value) not in (pl.Boolean, pl.Null):
                raise self._misfit(f"{self._shown(value)} is not true or false. Compare it with a value, as in x > 0.")

    def _as_numbers(self, operands: Nodes) -> None:
        for value in [value for operand in operands for value in _values(operand)]:
            dtype = self._dtype(value)
            if self._is_untyped(value):
                if (numbers := self._numbers(value)) is None:
                    words = self._unread(value, _floats).unique(maintain_order=True)
                    raise self._misfit(f"column {value.name!r} holds text such as {examples(words)}, not numbers.")
                self._read(value, numbers)
            elif dtype == pl.Float32:  # by way of its digits, 0.1 stays 0.1
                _cast(_cast(value, "text"), "double")
            elif dtype in (pl.Boolean, pl.Null) or (dtype.is_integer() and dtype not in (pl.Int64, pl.Int128)):
                if not value.is_number:
                    _cast(value, "hugeint" if dtype == pl.UInt64 else "bigint")
            elif not dtype.is_numeric():
                raise self._misfit(f"{self._shown(value)} is {dtype}, not a number. Quote text and dates, not numbers.")

    def _as_times(self, operands: Nodes) -> None:
        for value in [value for operand in operands for value in _values(operand)]:
            dtype = self._dtype(value)
            if value.is_string:
                value.set("this", times.moment(value.name, self._setting).isoformat(" "))
                _cast(value, "timestamp")
            elif value.is_number:
                raise self._misfit(f"it sets a time against the number {value}. Use a quoted date or an INTERVAL.")
            elif dtype in (pl.Date, pl.Null):
                _cast(value, "timestamp")
            elif dtype != pl.Time and (dtype != pl.Datetime or getattr(dtype, "time_zone", None)):
                convert = functools.partial(times.moments, column=self._shown(value), source=self._source)
                convert(self._sample(value))
                stored = self._text(value) if is_text(dtype) else self._to_polars(value)
                self._read(value, stored.map_batches(convert, pl.Datetime("us"), is_elementwise=True))

    def _are_dates(self, values: Nodes) -> bool:
        """Whether text or numbers are compared as dates. The column tells a date from a code such as '1.2.30'."""
        texts = [value.name for value in values if value.is_string]
        days = [day for day in times.day_part(pl.Series(texts, dtype=pl.String)) if day not in self._words]
        variables = [value for value in values if value.find(exp.Column)]
        if not days and (len(variables) < 2 or not any(is_text(self._dtype(value)) for value in variables)):
            return False
        for sample in map(self._sample, variables):
            if sample.dtype != pl.String:
                if sample.dtype.is_numeric() and any(map(_is_date, days)):
                    return True
                continue
            spelt = times.day_part(sample.filter(sample.cast(pl.Float64, strict=False).is_null()))
            if 2 * sum(map(_is_date, spelt)) > len(sample):
                return True
            if any(map(_is_date, days)) and all(map(times.readings, spelt)):
                return True
        return False

    def _numbers(self, column: exp.Expr) -> pl.Expr | None:
        """An untyped column as whole numbers, which stay exact, or else as floats."""
        for reader in (_integers, _floats):
            if self._unread(column, reader).is_empty():
                return reader(self._text(column))
        return None

    def _unread(self, column: exp.Expr, reader: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
        text = self._rows.select(text=self._text(column)).drop_nulls()
        return text.filter(reader(pl.col("text")).is_null()).head(100).collect().to_series()

    def _sample(self, node: exp.Expr) -> pl.Series:
        """The first values of text. Of any other type, the type says enough."""
        if not is_text(dtype := self._dtype(node)):
            return pl.Series(dtype=dtype)
        return self._rows.select(self._text(node)).drop_nulls().head(100).collect().to_series()

    def _text(self, node: exp.Expr) -> pl.Expr:
        text = self._to_polars(node).cast(pl.String)
        return pl.when(~text.is_in(["", *self._words])).then(text)

    def _read(self, node: exp.Expr, reading: pl.Expr) -> None:
        name = f"{self._shown(node)} (reading {len(self.readings)})"
        self.readings[name] = reading
        self._rows = self._rows.with_columns(reading.alias(name))
        self._schema = self._rows.collect_schema()
        node.replace(exp.column(name))

    def _is_untyped(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and not node.table and node.name in self._untyped

    def _dtype(self, node: exp.Expr) -> pl.DataType:
        if node.is_string or node.is_int:  # spares a query for each value of a long list
            return pl.String() if node.is_string else pl.Int64()
        return self._rows.select(self._to_polars(node)).collect_schema().dtypes()[0]

    def _to_polars(self, node: exp.Expr) -> pl.Expr:
        expression = pl.sql_expr(syntax.for_polars(node))
        if not expression.meta.is_row_separable(schema=self._schema):
            raise InputError(f"{self._setting} {syntax.OTHER_ROWS.format(self._shown(node))}")
        return expression

    def _shown(self, node: exp.Expr) -> str:
        return re.sub(r" \(reading \d+\)", "", node.name if isinstance(node, exp.Column) else node.sql())

    def _misfit(self, cause: str) -> InputError:
        return InputError(f"{self._source}: {self._setting} does not fit the columns: {cause}")


def _values(node: exp.Expr) -> Iterator[exp.Expr]:
    """The parts whose value a node may take: itself, unless it only chooses among others."""
    if isinstance(node, exp.Case):
        parts = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    elif isinstance(node, exp.If):
        parts = [node.args["true"], node.args.get("false")]
    elif isinstance(node, exp.Paren) or syntax.function_name(node) in _CHOOSING:
        parts = list(node.iter_expressions())
    else:
        yield from () if isinstance(node, exp.Null | exp.SubqueryPredicate) else (node,)
        return
    for part in filter(None, parts):
        yield from _values(part)


def _cast(node: exp.Expr, to: str) -> exp.Expr:
    dtype = exp.DataType(this=exp.DType.USERDEFINED, kind=to)  # under the name that Polars knows
    node.replace(cast := exp.Cast(to=dtype))
    cast.set("this", node)
    return cast


def _flags(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def _integers(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _floats(text: pl.Expr) -> pl.Expr:
    return pl.coalesce(text.cast(pl.Float64, strict=False), _flags(text))


def _is_time(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime)


def _is_date(day: str) -> bool:
    return bool(re.fullmatch(_ISO_DAY, day) or (times.readings(day) and not _CODE.fullmatch(day)))


def _is_word(text: str) -> bool:
    return not any(map(str.isdigit, text)) and text.lower() not in ("true", "false")
