"""Every RPC and event that the protos declare."""

from importlib import import_module
from pathlib import Path

import roboco

ROOT = Path(roboco.__file__).parent
FILES = [
    import_module(".".join(("roboco", *path.relative_to(ROOT).with_suffix("").parts))).DESCRIPTOR
    for path in sorted(ROOT.glob("*/v*/*_pb2.py"))
]
ALL_METHODS = [
    method for file in FILES for service in file.services_by_name.values() for method in service.methods
]
METHODS = {method.name: method for method in ALL_METHODS}
assert len(METHODS) == len(ALL_METHODS), "Two RPCs have the same name."
