"""Packs the files that RoboCo adds to a checkout."""

import io
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from roboco_common.errors import Invalid
from roboco_project.git.process import MIB

MAX_BYTES = 64 * MIB
MAX_FILES = 10_000


def path_in_repository(typed: str) -> str:
    path = PurePosixPath(typed.strip())
    if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts) or not str(path).isprintable():
        raise Invalid("BAD_PATH", f"{typed!r} must be a path inside the repository, such as .env.")
    return str(path)


def pack(contents: Mapping[str, tuple[bytes, int]]) -> bytes:
    """A tar archive of each name's bytes and mode. The same files always give the same archive."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, (data, mode) in sorted(contents.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), mode
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def pack_copies(names: Sequence[str], sources: Sequence[Path]) -> bytes:
    """Packs each named file or folder from the first source that has it."""
    contents: dict[str, tuple[bytes, int]] = {}
    size = 0
    for name in names:
        source = next((folder for folder in sources if (folder / name).exists()), None)
        if source is None:
            places = " or ".join(str(folder / name) for folder in sources)
            raise Invalid("FILE_TO_COPY_MISSING", f"The project copies {name} into checkouts. Put it at {places}.")
        for file in filter(Path.is_file, (source / name, *(source / name).rglob("*"))):
            status = file.stat()
            size += status.st_size
            if size > MAX_BYTES or len(contents) >= MAX_FILES:
                raise Invalid(
                    "FILES_TO_COPY_TOO_LARGE",
                    f"With {name}, the files to copy exceed {MAX_BYTES // MIB} MiB or {MAX_FILES} files. "
                    "Have the setup command install or fetch them instead.",
                )
            contents[str(file.relative_to(source))] = file.read_bytes(), status.st_mode & 0o777
    return pack(contents)
