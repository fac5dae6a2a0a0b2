"""Every RPC that the protos declare, by name. Importing this loads all the stubs."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import FileDescriptor, MethodDescriptor

import roboco
from roboco_common.rpc.client import Clients

ROOT = Path(roboco.__file__).parent
FILES: list[FileDescriptor] = [
    import_module(".".join(("roboco", *path.relative_to(ROOT).with_suffix("").parts))).DESCRIPTOR
    for path in sorted(ROOT.glob("*/v*/*_pb2.py"))
]
ALL_METHODS: list[MethodDescriptor] = [
    method for file in FILES for service in file.services_by_name.values() for method in service.methods
]
METHODS = {method.name: method for method in ALL_METHODS}
assert len(METHODS) == len(ALL_METHODS), "Two RPCs have the same name."


def call_of(clients: Clients, method: MethodDescriptor) -> Callable[..., Any]:
    """The stub's function for an RPC."""
    service = method.containing_service
    stubs = import_module(service.file.name.replace("/", ".").replace(".proto", "_pb2_grpc"))
    call: Callable[..., Any] = getattr(clients(getattr(stubs, f"{service.name}Stub")), method.name)
    return call
