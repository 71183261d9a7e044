"""Reading text files as people save them, and writing them whole or not at all."""

import codecs
import contextlib
import errno
import json
import os
import re
import stat
from pathlib import Path
from typing import Literal

from roofline_mcp.errors import BadInput


def decode(content: bytes, errors: Literal["replace", "surrogateescape"] = "replace") -> str:
    """UTF-8, UTF-16 or UTF-32 as text. "replace" is for showing it, and "surrogateescape" for editing it."""
    return content.decode(json.detect_encoding(content), errors)


def decode_log(content: bytes) -> str:
    """The same for a log, where rotation or a crash can leave a run of zeros."""
    return decode(re.sub(rb"\A\0{4,}", b"", content)).replace("\0", "")


def file_text(content: bytes, name: str, errors: Literal["replace", "surrogateescape"] = "replace") -> str:
    """The same for a file that must be text.

    Raises:
        BadInput: it is not.
    """
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in (text := decode(content, errors)):
            return text
    raise BadInput(f"{name} is binary or damaged, not text.", "Check the path, or save the file as UTF-8.")


def encode_like(content: bytes, text: str) -> bytes:
    """An edited text as the file with this content is saved, with every byte that could not be read back in place."""
    encoding: str = json.detect_encoding(content)
    # Python would write these two in the machine's own byte order.
    if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        encoding, text = f"{encoding}-be", f"\ufeff{text}"
    return text.encode(encoding, "surrogateescape")


def expand_home(path: Path | str) -> Path:
    """Unlike `Path.expanduser`, this leaves `~name` as it is when there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def unreadable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"{path} cannot be read ({error.strerror}).", "Check the path and its permissions.")


def unwritable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"{path} cannot be written ({error.strerror}).", "Check its folder.")


def impossible_path() -> BadInput:
    """For the `ValueError` of a path with a null byte or the like."""
    return BadInput("The path holds a character that no file name can.", "Check the path.")


def read_bytes(path: Path, limit: int, if_too_large: str = "Check the path.") -> bytes:
    """A regular file's content.

    Raises:
        BadInput: the file is missing, unreadable, not a regular file or larger than `limit` bytes.
    """
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise BadInput(f"{path} is a folder.", "Name a file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path} is not a regular file.", "Save its content to a file and name that.")
        if status.st_size > limit:
            raise BadInput(f"{path} has {status.st_size:,} bytes, over the limit of {limit:,}.", if_too_large)
        with path.open("rb") as file:
            return file.read(limit)
    except FileNotFoundError:
        problem = "is a link to a missing file" if path.is_symlink() else "does not exist"
        raise BadInput(f"{path} {problem}.", "Check the path.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    except ValueError:
        raise impossible_path() from None


def read_text(path: Path, limit: int) -> str:
    """A file's text, for reading only. It raises as `read_bytes` and `file_text` do."""
    return file_text(read_bytes(path, limit), str(path))


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file in one step. An existing file keeps its mode and owner; a new one is private.

    Raises:
        OSError: nothing was changed.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                old, new = path.stat(), os.fstat(file.fileno())
                if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(path.parent)


def write_in_place(path: Path, content: bytes) -> None:
    """A last resort for a full disk, which needs no new space unless the file grows. A reader may see a mixture.

    Raises:
        OSError: if the file could not grow, it is as it was.
    """
    with path.open("r+b") as file:
        old_size = os.fstat(file.fileno()).st_size
        # The end first, since that is the part which can fail.
        if (end := content[old_size:]) and os.pwrite(file.fileno(), end, old_size) < len(end):
            file.truncate(old_size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file.write(content[:old_size])
        file.truncate(len(content))
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, where the file system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
