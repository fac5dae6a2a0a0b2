"""SQLAlchemy Core statements as asyncpg takes them, and its records as named rows.

SQLAlchemy's own engine would cost four times asyncpg's work on each statement. Without it, values pass as asyncpg
reads and writes them: a column's Python-side default or type conversion has no effect.
"""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import asyncpg
from sqlalchemy import ClauseElement, Executable
from sqlalchemy.dialects.postgresql.asyncpg import dialect
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.util import LRUCache

# A named tuple with the statement's columns.
type AnyRow = Any

_DIALECT = dialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_compiled: LRUCache[object, SQLCompiler] = LRUCache(500)


def render(statement: Executable, parameters: Mapping[str, Any]) -> tuple[str, Sequence[Any]]:
    """The SQL and its arguments. Statements that differ only in their values are compiled once."""
    clause = cast(ClauseElement, statement)
    shape = clause._generate_cache_key()
    key = shape and (shape.key, *parameters)
    if (compiled := _compiled.get(key)) is None:
        compiled = cast(
            SQLCompiler, clause.compile(dialect=_DIALECT, cache_key=shape, column_keys=list(parameters))
        )
        if key:
            _compiled[key] = compiled
    values = compiled.construct_params(parameters, shape.bindparams if shape else None, escape_names=False)
    if compiled.post_compile_params or compiled.literal_execute_params:
        expanded = compiled.construct_expanded_state(values, escape_names=False)
        return expanded.statement, expanded.positional_parameters
    return compiled.string, [values[name] for name in compiled.positiontup or ()]


def named(records: Sequence[asyncpg.Record]) -> list[AnyRow]:
    return list(map(_row_type(*records[0].keys())._make, records)) if records else []


@cache
def _row_type(*columns: str) -> Any:
    return namedtuple("Row", columns, rename=True)
