"""A file's bytes as text, whichever editor saved them."""

import json
import re
from pathlib import Path
from typing import BinaryIO

from provisioner import limits
from provisioner.errors import InputError, Problem

NOT_UTF8 = re.compile("[\udc80-\udcff]")
SAVE_AS_TEXT = "Save it as UTF-8 text; from a spreadsheet, as CSV."


def refusal(place: str, line: int | None, cause: str, fix: str) -> InputError:
    """An error in a file. `cause` must not quote a whole line, which can hold a password."""
    where = f"{place}, line {line}" if line else place
    return InputError(Problem(f"{where}: {cause}", fix))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def read_stream(stream: BinaryIO, place: str) -> bytes:
    data = stream.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        cause = f"It is larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB."
        raise refusal(place, None, cause, "Check that it is the file you meant, or split it.")
    return data


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as failure:
        fix = "Name a file that you may read."
        raise refusal(str(path), None, f"{failure.strerror}.", fix) from None


def decode(data: bytes, place: str) -> str:
    """Decode it, with line feeds as line ends. Bytes that are not UTF-8 become surrogates."""
    encoding = json.detect_encoding(data)  # by the byte order mark, or else by the zeros
    try:
        text = data.decode(encoding, "surrogateescape" if "8" in encoding else "strict")
    except UnicodeDecodeError:
        raise refusal(place, None, f"It is damaged {encoding.upper()}.", SAVE_AS_TEXT) from None
    # Files that were joined with cat have a mark each.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    if "\0" in text:
        raise refusal(place, line_at(text, text.index("\0")), "It is not text.", SAVE_AS_TEXT)
    return text


def lines_of(text: str, place: str) -> list[str]:
    """Split it into lines, within the limits on their number and length."""
    if text.count("\n") > limits.LINES:
        cause = f"It has more than the limit of {limits.LINES:,} lines."
        raise refusal(place, None, cause, "Check that it is the file you meant, or split it.")
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > limits.LINE:
            cause = f"The line is longer than the limit of {limits.LINE:,} characters."
            raise refusal(place, number, cause, "Check that it is the file you meant, or break it.")
    return lines


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
