"""A tool is an RPC with a description. Its arguments, limits and roles are read from the RPC's contract."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from roboco_common.company import Company, Role
from roboco_common.identity import Caller
from roboco_common.protodata import to_data
from roboco_common.rpc.contract import roles_for
from roboco_mcp.arguments import Argument, Reader, Schema, argument_for, problem
from roboco_mcp.replies import Reply, fits, reply

# Claude Code gives up on a call after 60 s, unless its server has a `timeout`, as a run's has.
RUN_PATIENCE, PERSON_PATIENCE = 300, 25
PAGE_SIZE = 20
READS = ("Get", "List", "Search", "Scan")
# Those who build make most of the runs, so their lists leave out the filters that they seldom need.
OVERSEERS = frozenset(Role) - {Role.DEVELOPER, Role.QA, Role.DOCUMENTER}


@dataclass(frozen=True)
class Call:
    caller: Caller
    company: Company
    # As they were read, with those that the request has no field for.
    arguments: dict[str, Any]
    # Sends any request to the RPC that takes it, with the caller's own token.
    send: Callable[[Message], Awaitable[Any]]

    @property
    def patience(self) -> int:
        """How many seconds this call may stay open."""
        return RUN_PATIENCE if self.caller.run_id else PERSON_PATIENCE


type Handler = Callable[[Call, Any], Awaitable[Reply]]


@dataclass(frozen=True)
class Arg:
    """Says more of an argument than its name. With `kind`, it is the tool's own and no field of the request."""

    help: str = ""
    kind: Argument | None = None
    field: str = ""
    read: Reader | None = None
    required: bool | None = None
    shown_to: Collection[Role] | None = None
    # Listed in place of the field's own, where that would cost more tokens than it teaches.
    schema: Schema | None = None


def method_of(request: Any) -> MethodDescriptor:
    services = request.DESCRIPTOR.file.services_by_name.values()
    methods: list[MethodDescriptor] = [*service.methods for service in services]
    return next(method for method in methods if method.input_type is request.DESCRIPTOR)


class Tool:
    def __init__(
        self, name: str, request: type[Message], run: Handler, about: str, /, *plain: str, **described: str | Arg
    ) -> None:
        self.name = name
        self.request = request
        self.run = run
        self.description = about
        self.method = method_of(request)
        self.roles = roles_for(self.method) - {Role.SYSTEM}
        self.arguments: dict[str, Argument] = {}
        # The path of each argument's field in the request, such as ("project", "slug").
        self.paths: dict[str, tuple[str, ...]] = {}
        for argument, said in (dict.fromkeys(plain, "") | described).items():
            self._add(argument, Arg(said) if isinstance(said, str) else said)
        # Required arguments that the service would ask for by another name.
        self.renamed = [
            name for name, path in self.paths.items() if path != (name,) and self.arguments[name].required
        ]

    def _add(self, name: str, arg: Arg) -> None:
        if arg.kind is None:
            self.paths[name] = tuple((arg.field or name).split("."))
        argument = arg.kind or argument_for(self.field_of(name))
        self.arguments[name] = replace(
            argument,
            schema=(arg.schema or argument.schema) | ({"description": arg.help} if arg.help else {}),
            read=arg.read or argument.read,
            required=argument.required if arg.required is None else arg.required,
            shown_to=arg.shown_to,
        )

    def field_of(self, argument: str) -> Any:
        field: Any = None
        for name in self.paths[argument]:
            field = (field.message_type if field else self.request.DESCRIPTOR).fields_by_name[name]
        return field

    def hidden_from(self, *roles: Role) -> Tool:
        """For roles that the RPC admits, but that have no use for this form of it."""
        self.roles -= set(roles)
        return self

    def build(self, arguments: dict[str, Any]) -> Any:
        fields: dict[str, Any] = {}
        for name, value in arguments.items():
            if path := self.paths.get(name):
                (fields.setdefault(path[0], {}) if len(path) > 1 else fields)[path[-1]] = value
        return self.request(**fields)

    def listing(self, role: Role) -> dict[str, Any]:
        shown = {name: a for name, a in self.arguments.items() if a.shown_to is None or role in a.shown_to}
        schema = {"type": "object", "properties": {name: argument.schema for name, argument in shown.items()}}
        if required := [name for name, argument in shown.items() if argument.required]:
            schema["required"] = required
        listing = {"name": self.name, "description": self.description, "inputSchema": schema}
        return listing | ({"annotations": {"readOnlyHint": True}} if self.method.name.startswith(READS) else {})


def like(request: Message, other: Message) -> Message:
    """Another kind of request with the same filters, for a tool that stands for two RPCs."""
    for field, value in request.ListFields():
        if field.name not in other.DESCRIPTOR.fields_by_name:
            raise problem(f"{field.name} does not go with the other arguments. Leave it out.")
        setattr(other, field.name, value)
    return other


def answers(status: str, guidance: str = "Go on with your work.") -> Handler:
    """For a tool whose reply is its RPC's response."""

    async def run(call: Call, request: Any) -> Reply:
        data = to_data(await call.send(request))
        return reply(status, guidance, **data)

    return run


def pages(items: str, view: Callable[[Any], Any] = to_data) -> Handler:
    """For a list. A page that is too large is asked for again with fewer items, so that paging skips none."""

    async def run(call: Call, request: Any) -> Reply:
        request.page_size = request.page_size or PAGE_SIZE
        while True:
            response = await call.send(request)
            page: dict[str, Any] = {items: [view(item) for item in getattr(response, items)]}
            if token := response.next_page_token:
                answer = reply(
                    "ok", f"For more, call again with page_token={token}.", **page, next_page_token=token
                )
            else:
                answer = reply("ok", **page)
            if len(page[items]) <= 1 or fits(answer):
                return answer
            request.page_size = len(page[items]) // 2

    return run
