"""The rules that the protos declare: who may call an RPC, and what a request may hold."""

import math
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from roboco.common.v1 import options_pb2
from roboco_common.company import Company, Role
from roboco_common.errors import Invalid
from roboco_common.lifecycle import MOVES
from roboco_common.protodata import is_map
from roboco_common.redaction import MARK, redact
from roboco_common.taskids import UUID, task_id, task_number

MAX_LENGTH, MAX_ITEMS, MAX_REQUEST_ID = 20_000, 100, 200
YEAR_3000 = 32_503_680_000


@cache
def roles_for(method: MethodDescriptor) -> frozenset[Role]:
    access = method.GetOptions().Extensions[options_pb2.access]
    if access.move:
        return MOVES[access.move].roles
    if not access.roles:
        raise ValueError(f"{method.full_name} does not declare who may call it.")
    return frozenset(Role if "*" in access.roles else map(Role, access.roles))


@cache
def rule_of(field: FieldDescriptor) -> options_pb2.Rule:
    rule = options_pb2.Rule(max_length=MAX_LENGTH, max_items=MAX_ITEMS)
    if field.name == "request_id":
        rule.max_length, rule.verbatim = MAX_REQUEST_ID, True
    rule.MergeFrom(field.GetOptions().Extensions[options_pb2.rule])
    return rule


@cache
def _required_of(descriptor: Any) -> list[str]:
    return [field.name for field in descriptor.fields if rule_of(field).required]


class Notes(NamedTuple):
    problems: list[str]
    redacted: list[str]


class Cleaner:
    """Brings a request into its clean form in place, or refuses it with every problem listed."""

    def __init__(self, company: Company, resolve_uuid: Callable[[str], Awaitable[str]]) -> None:
        self._company = company
        self._resolve_uuid = resolve_uuid

    async def __call__(self, request: Message) -> list[str]:
        """Returns the fields that held a secret."""
        notes = Notes([], [])
        await self._clean(request, "", notes)
        if notes.problems:
            raise Invalid("INVALID_ARGUMENT", "Fix the arguments, and call again.", notes.problems)
        return notes.redacted

    async def _clean(self, message: Message, path: str, notes: Notes) -> None:
        for field, value in message.ListFields():
            try:
                await self._clean_field(message, field, value, path + field.name, notes)
            except Invalid as problem:
                notes.problems.append(f"{path}{field.name}: {problem.guidance}")
        if required := _required_of(message.DESCRIPTOR):
            given = {field.name for field, _ in message.ListFields()}
            notes.problems.extend(f"{path}{name} is required." for name in required if name not in given)

    async def _clean_field(self, message: Message, field: Any, value: Any, path: str, notes: Notes) -> None:
        rule = rule_of(field)
        items = value if field.is_repeated else (value,)
        if len(items) > rule.max_items:
            raise _problem(f"has {len(items)} items, and the most is {rule.max_items}.")
        if field.type == field.TYPE_STRING:
            cleaned = [await self._text(item, rule) for item in items]
            if "".join(cleaned).count(MARK) > "".join(items).count(MARK):
                notes.redacted.append(path)
            if field.is_repeated:
                value[:] = filter(None, cleaned)
            elif cleaned[0] != value:
                setattr(message, field.name, cleaned[0])
        elif field.type == field.TYPE_ENUM:
            if any(item not in field.enum_type.values_by_number for item in items):
                raise _problem(f"is no value of {field.enum_type.name}.")
        elif field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT):
            if not all(map(math.isfinite, items)):
                raise _problem("must be a finite number.")
        elif isinstance(value, Timestamp):
            if not (0 <= value.seconds < YEAR_3000 and 0 <= value.nanos < 10**9):
                raise _problem("must lie between the years 1970 and 3000.")
        elif is_map(field):
            if any(isinstance(text, str) and "\0" in text for entry in value.items() for text in entry):
                raise _problem("holds a NUL byte.")
        elif field.type == field.TYPE_MESSAGE:
            for item in items:
                await self._clean(item, f"{path}.", notes)

    async def _text(self, text: str, rule: options_pb2.Rule) -> str:
        if len(text) > rule.max_length:
            raise _problem(f"has {len(text):,} characters, and the most is {rule.max_length:,}.")
        if "\0" in text:
            raise _problem("holds a NUL byte.")
        if rule.verbatim or not (text := text.strip()):
            return text
        if rule.task:
            return await self._resolve_uuid(text) if UUID.fullmatch(text) else task_id(task_number(text))
        return self._company.member(text).slug if rule.agent else redact(text.replace("\r\n", "\n"))


def _problem(text: str) -> Invalid:
    return Invalid("INVALID_ARGUMENT", text)
