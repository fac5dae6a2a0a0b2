"""Generates the Python stubs beside each .proto file. With --check, fails if the committed ones differ."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent
BIN = Path(sys.executable).parent


def stubs_under(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("roboco/*/v*/*_pb2*")}


def generate() -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [
                *(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}"),
                f"--plugin=protoc-gen-mypy={BIN / 'protoc-gen-mypy'}",
                f"--plugin=protoc-gen-mypy_grpc={BIN / 'protoc-gen-mypy_grpc'}",
                *(f"--python_out={out}", f"--grpc_python_out={out}"),
                *(f"--mypy_out=quiet:{out}", f"--mypy_grpc_out=quiet,only_async:{out}"),
                *sorted(map(str, ROOT.glob("roboco/**/*.proto"))),
            ],
            check=True,
        )
        stubs = stubs_under(Path(out))
    # A file that declares no service needs no gRPC stub.
    return {path: text for path, text in stubs.items() if "_grpc" not in path.name or b"Stub" in text}


def main() -> None:
    fresh, committed = generate(), stubs_under(ROOT)
    drifted = sorted(path for path in fresh | committed if fresh.get(path) != committed.get(path))
    if drifted and "--check" in sys.argv:
        sys.exit(f"These stubs differ from their protos. Run `make proto`: {', '.join(map(str, drifted))}")
    for path in drifted:
        if path in fresh:
            (ROOT / path).write_bytes(fresh[path])
        else:
            (ROOT / path).unlink()


if __name__ == "__main__":
    main()
