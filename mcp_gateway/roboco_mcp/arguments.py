"""A tool's arguments: their JSON schema, and how to read what a model sends for them."""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Field

from roboco_common.company import Role, snake_name
from roboco_common.errors import Invalid, did_you_mean
from roboco_common.protodata import enum_number, labels_of, snake_case, timestamp
from roboco_common.rpc.contract import rule_of

type Schema = dict[str, Any]
type Reader = Callable[[Any], Any]

# Above any limit of a service, so that reading a call takes little time whatever it holds.
MOST_ITEMS, MOST_ARGUMENTS = 1000, 50
# The limits that a model may run into, and that are worth their tokens: not a name's, and not a whole page's.
LISTED_LENGTHS = range(200, 5001)
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Argument:
    schema: Schema
    read: Reader
    required: bool = False
    # Whose tool list shows it. None: everyone's.
    shown_to: Collection[Role] | None = None


class BadCall(Invalid):
    """A refusal of the gateway's own."""


def problem(text: str = "Fix the arguments, and call again.", missing: Sequence[str] = ()) -> BadCall:
    return BadCall("INVALID_ARGUMENT", text, missing)


def read_arguments(given: Mapping[str, Any], known: Mapping[str, Argument]) -> dict[str, Any]:
    """Takes what is unambiguous, and refuses the rest with every problem listed. Null means left out."""
    if len(given) > MOST_ARGUMENTS:
        raise problem(f"The call has {len(given):,} arguments. Send only those that the tool lists.")
    values: dict[str, Any] = {}
    problems: list[str] = []
    for typed, value in given.items():
        name = typed if typed in known else snake_name(snake_case(typed[:60]))
        if name not in known:
            hint = did_you_mean(name, known) if known else "This tool takes none."
            problems.append(f"{typed[:60]!r} is no argument. {hint}")
        elif name in values:
            problems.append(f"{name} is given twice.")
        elif value is not None and not (value == "" and known[name].read is not read_text):
            try:
                values[name] = known[name].read(value)
            except Invalid as error:
                problems += [f"{name}: {text}" for text in error.missing or [error.guidance]]
    if problems:
        raise problem(missing=problems)
    return values


def _decoded(value: Any, opening: str) -> Any:
    """Models often send a list or an object as JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(tuple(opening)):
        try:
            return json.loads(value)
        except ValueError, RecursionError:
            pass
    return value


def read_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise problem("must be text.")
    try:
        return str(value).encode().decode()
    except UnicodeEncodeError:
        raise problem("holds half of a surrogate pair, which is no character.") from None


def read_notes(value: Any) -> str:
    """Text, or an object that stands for it."""
    return read_text(json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value)


def read_flag(value: Any) -> bool:
    if (flag := TRUTHS.get(str(value).strip().lower())) is None:
        raise problem("must be true or false.")
    return flag


def read_number(value: Any) -> float:
    try:
        number = float(read_text(value))
    except Invalid, ValueError:
        number = math.nan
    if not abs(number) < 2**31:
        raise problem("must be a number, of at most nine digits.")
    return number


def read_integer(value: Any) -> int:
    if not (number := read_number(value)).is_integer():
        raise problem("must be a whole number.")
    return int(number)


def read_time(value: Any) -> Any:
    try:
        time = datetime.fromisoformat(read_text(value).strip().upper())
        return timestamp(time.replace(tzinfo=time.tzinfo or UTC))
    except ValueError, OverflowError:
        raise problem("must be a time such as 2027-03-01T17:00Z. With no zone, it is UTC.") from None


def _read_list(read_item: Reader, names: bool, value: Any) -> list[Any]:
    value = _decoded(value, "[")
    if not isinstance(value, list):
        # A comma is part of a sentence, but never of a name.
        value = value.split(",") if names and isinstance(value, str) else [value]
    if len(value) > MOST_ITEMS:
        raise problem(f"has {len(value):,} items, which is too many.")
    return [read_item(item) for item in value if item is not None]


def _read_object(known: Mapping[str, Argument], value: Any) -> dict[str, Any]:
    if not isinstance(value := _decoded(value, "{"), dict):
        raise problem(f"must hold objects with {' and '.join(known)}.")
    return read_arguments(value, known)


TEXT = Argument({"type": "string"}, read_text)
FLAG = Argument({"type": "boolean"}, read_flag)
INTEGER = Argument({"type": "integer"}, read_integer)
NUMBER = Argument({"type": "number"}, read_number)
TIME = Argument({"type": "string", "format": "date-time"}, read_time)
SCALARS = {
    Field.CPPTYPE_STRING: TEXT,
    Field.CPPTYPE_BOOL: FLAG,
    Field.CPPTYPE_INT32: INTEGER,
    Field.CPPTYPE_INT64: INTEGER,
    Field.CPPTYPE_DOUBLE: NUMBER,
}


def argument_for(field: Any) -> Argument:
    """The argument that stands for a request's field."""
    rule, item = rule_of(field), _item_for(field)
    if not field.is_repeated:
        return Argument(item.schema, item.read, rule.required)
    names = rule.task or rule.agent or field.enum_type is not None
    return Argument({"type": "array", "items": item.schema}, partial(_read_list, item.read, names), rule.required)


def _item_for(field: Any) -> Argument:
    if enum := field.enum_type:
        return Argument(
            {"enum": list(labels_of(enum).values())}, lambda value: enum_number(enum, read_text(value))
        )
    if field.type == Field.TYPE_STRING and (most := rule_of(field).max_length) in LISTED_LENGTHS:
        return Argument(TEXT.schema | {"maxLength": most}, read_text)
    if field.message_type is None:
        return SCALARS[field.cpp_type]
    if field.message_type.name == "Timestamp":
        return TIME
    known = {inner.name: argument_for(inner) for inner in field.message_type.fields}
    properties = {name: inner.schema for name, inner in known.items()}
    return Argument({"type": "object", "properties": properties}, partial(_read_object, known))
