"""Protobuf messages as the plain data that users see: snake_case keys and lower-case enum values."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any, Protocol

from google.protobuf import any_pb2, descriptor_pool
from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp

from roboco_common.errors import Invalid, did_you_mean


class ProtoEnum(Protocol):
    @property
    def DESCRIPTOR(self) -> Any: ...


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


@cache
def labels_of(enum: EnumDescriptor) -> dict[int, str]:
    """TASK_STATUS_AWAITING_QA as awaiting_qa, by number. The unspecified value has no label."""
    prefix = f"{snake_case(enum.name)}_"
    return {value.number: value.name.lower().removeprefix(prefix) for value in enum.values if value.number}


def enum_label(enum: ProtoEnum, number: int) -> str:
    return labels_of(enum.DESCRIPTOR).get(number, "")


def enum_number(enum: ProtoEnum | EnumDescriptor, typed: str) -> Any:
    """The value for a label in any letter case. Anything else is refused with the nearest label."""
    descriptor = enum if isinstance(enum, EnumDescriptor) else enum.DESCRIPTOR
    numbers = {label: number for number, label in labels_of(descriptor).items()}
    label = re.sub(r"[\s-]+", "_", typed.strip().lower())
    if descriptor.name == "Priority" and label.isdigit():
        label = f"p{label}"
    if label not in numbers:
        kind = snake_case(descriptor.name).replace("_", " ")
        raise Invalid("INVALID_ARGUMENT", f"{typed[:60]!r} is no {kind}. {did_you_mean(label, numbers)}")
    return numbers[label]


def timestamp(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    stamp = Timestamp()
    stamp.FromDatetime(time)
    return stamp


def moment(stamp: Timestamp) -> datetime:
    return stamp.ToDatetime(UTC)


def is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def to_data(message: Message, *, defaults: bool = False) -> dict[str, Any]:
    """With `defaults`, unset fields appear too: as null if they are messages or enums, else as "", 0 or []."""
    data = {field.name: _field_data(field, value, defaults) for field, value in message.ListFields()}
    if not defaults:
        return data
    return {field.name: data.get(field.name, _unset(field)) for field in message.DESCRIPTOR.fields}


def _unset(field: Any) -> Any:
    if field.is_repeated:
        return {} if is_map(field) else []
    return None if field.has_presence or field.enum_type else field.default_value


def _field_data(field: Any, value: Any, defaults: bool) -> Any:
    if not field.is_repeated:
        return _value_data(field, value, defaults)
    if is_map(field):
        value_field = field.message_type.fields_by_name["value"]
        return {key: _value_data(value_field, item, defaults) for key, item in value.items()}
    return [_value_data(field, item, defaults) for item in value]


def _value_data(field: Any, value: Any, defaults: bool) -> Any:
    if field.enum_type is not None:
        return labels_of(field.enum_type).get(value)
    if isinstance(value, Timestamp):
        return value.ToJsonString()
    if isinstance(value, any_pb2.Any):
        kind = GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(value.TypeName()))
        value = kind.FromString(value.value)
    return to_data(value, defaults=defaults) if isinstance(value, Message) else value


def from_data[M: Message](kind: type[M], data: Any) -> M:
    """The inverse of `to_data`. An unknown name or a value of the wrong type is refused."""
    try:
        return ParseDict(_proto_json(kind.DESCRIPTOR, data), kind())
    except (ParseError, OverflowError) as error:
        raise Invalid("INVALID_ARGUMENT", str(error)[:300]) from None


def _proto_json(descriptor: Any, data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise Invalid("INVALID_ARGUMENT", f"{descriptor.name} must be a JSON object.")
    fields, converted = descriptor.fields_by_name, {}
    for name, value in data.items():
        if name not in fields:
            raise Invalid("INVALID_ARGUMENT", f"{name[:60]!r} is no argument. {did_you_mean(name, fields)}")
        if fields[name].is_repeated and isinstance(value, list):
            converted[name] = [_proto_value(fields[name], item) for item in value]
        elif value is not None:
            converted[name] = _proto_value(fields[name], value)
    return converted


def _proto_value(field: Any, value: Any) -> Any:
    if field.enum_type is not None:
        return enum_number(field.enum_type, str(value))
    if isinstance(value, bool) and field.type != field.TYPE_BOOL:
        raise Invalid("INVALID_ARGUMENT", f"{field.name} cannot be true or false.")
    if field.message_type is None or is_map(field):
        return value
    if field.message_type.name == "FieldMask":
        # Its JSON form is one string of camelCase paths.
        paths = _proto_json(field.message_type, value).get("paths", [])
        paths = paths if isinstance(paths, list) else [paths]
        return re.sub(r"_([a-z])", lambda found: found[1].upper(), ",".join(map(str, paths)))
    return value if field.message_type.name == "Timestamp" else _proto_json(field.message_type, value)
