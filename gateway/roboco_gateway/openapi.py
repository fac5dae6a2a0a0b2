"""The API's OpenAPI document, from the protos: their types, their rules and their comments."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, MethodDescriptor

from roboco_common.company import Role
from roboco_common.protodata import is_map, labels_of
from roboco_common.rpc.catalog import ALL_METHODS, ROOT
from roboco_common.rpc.contract import roles_for, rule_of

type Schema = dict[str, Any]

OFFERED = {method.name: method for method in ALL_METHODS if Role.CEO in roles_for(method)}
READS = ("Get", "List", "Search", "Count", "Scan", "Watch")

_TEXT: Schema = {"type": "string"}
_SCALARS: dict[int, Schema] = {
    FieldDescriptor.CPPTYPE_STRING: _TEXT,
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Any": {"type": "object"},
}
_REFUSAL: Schema = {
    "type": "object",
    "properties": {"reason": _TEXT, "guidance": _TEXT, "missing": {"type": "array", "items": _TEXT}},
}
# A comment with the declaration that follows it.
_DECLARATION = re.compile(r"((?:^ *//.*\n)*)^ *(?:(message|enum|service|rpc) (\w+)|.*?(\w+) = \d)", re.MULTILINE)


def is_read(method: MethodDescriptor) -> bool:
    return method.name.startswith(READS)


@cache
def _comments_in(file_name: str) -> dict[str, str]:
    """By `Name` or `Message.field`. Generated stubs drop the comments, but the protos lie beside them."""
    comments, owner = {}, ""
    source = ROOT.parent / file_name
    for comment, kind, name, field in _DECLARATION.findall(source.read_text("utf-8") if source.exists() else ""):
        owner = name if kind else owner
        comments[name or f"{owner}.{field}"] = " ".join(re.sub(r"(?m)^ *//", "", comment).split())
    return comments


def _described(schema: Schema, file: Any, name: str) -> Schema:
    comment = _comments_in(file.name).get(name)
    return schema | {"description": comment} if comment else schema


class _Schemas:
    """Gathers the schema of each message that is referred to."""

    def __init__(self) -> None:
        self.all: dict[str, Schema] = {"Refusal": _REFUSAL}

    def message(self, message: Any) -> Schema:
        if message.full_name in _WELL_KNOWN:
            return _WELL_KNOWN[message.full_name]
        if message.full_name not in self.all:
            schema = self.all[message.full_name] = _described({"type": "object"}, message.file, message.name)
            schema["properties"] = {field.name: self.field(field) for field in message.fields}
            schema["required"] = [field.name for field in message.fields if rule_of(field).required]
        return {"$ref": f"#/components/schemas/{message.full_name}"}

    def field(self, field: Any) -> Schema:
        limited = field.containing_type.name.endswith("Request")
        schema = self._value(field)
        if limited and schema == _TEXT:
            schema = schema | {"maxLength": rule_of(field).max_length}
        if is_map(field):
            schema = {"type": "object", "additionalProperties": schema}
        elif field.is_repeated:
            schema = {"type": "array", "items": schema} | (
                {"maxItems": rule_of(field).max_items} if limited else {}
            )
        elif not limited and (field.has_presence or field.enum_type):
            schema = {"anyOf": [schema, {"type": "null"}]}
        return _described(schema, field.file, f"{field.containing_type.name}.{field.name}")

    def _value(self, field: Any) -> Schema:
        if is_map(field):
            return self._value(field.message_type.fields_by_name["value"])
        if field.message_type:
            return self.message(field.message_type)
        if field.enum_type:
            return {"type": "string", "enum": list(labels_of(field.enum_type).values())}
        return _SCALARS.get(field.cpp_type, {"type": "integer"})


def _content(schema: Schema, media_type: str = "application/json") -> Schema:
    return {"content": {media_type: {"schema": schema}}}


def _operation(name: str, tag: str, answer: Schema) -> Schema:
    refusal = _content({"$ref": "#/components/schemas/Refusal"})
    responses = {"200": {"description": "Done."} | answer, "default": {"description": "Refused."} | refusal}
    return {"operationId": name, "tags": [tag], "responses": responses}


def _path(method: Any, schemas: _Schemas) -> Schema:
    media_type = "text/event-stream" if method.server_streaming else "application/json"
    answer = _content(schemas.message(method.output_type), media_type)
    service = method.containing_service
    operation = _described(_operation(method.name, service.name, answer), service.file, method.name)
    if not is_read(method):
        return {"post": operation | {"requestBody": _content(schemas.message(method.input_type))}}
    parameters = [
        {"name": field.name, "in": "query", "required": rule_of(field).required, "schema": schemas.field(field)}
        for field in method.input_type.fields
    ]
    return {"get": operation | {"parameters": parameters}}


def _login_links() -> Schema:
    link = _content({"type": "object", "properties": {"url": _TEXT, "expire_time": _TEXT}})
    wish = {"type": "object", "properties": {"next": _TEXT | {"description": "The page to open."}}}
    about = {"description": "Makes a link that logs one browser in, once.", "requestBody": _content(wish)}
    return {"post": _operation("CreateLoginLink", "Dashboard", link) | about}


@cache
def document() -> Schema:
    schemas = _Schemas()
    paths = {f"/api/v1/{name}": _path(method, schemas) for name, method in OFFERED.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "RoboCo", "version": version("roboco")},
        "security": [{"token": []}],
        "paths": paths | {"/api/login-links": _login_links()},
        "components": {"schemas": schemas.all, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
