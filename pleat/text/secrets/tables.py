"""Finds the cells under a heading such as `password`: in CSV, Markdown, aligned text and SQL."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import re2

from pleat.text.secrets import words

_LABEL = (
    rf"(?:{words.PASSWORD}|(?:api|access|secret|private)[_ -]?key|(?:api|access|auth)[_ ]token"
    r"|secret|\bpin|\bcv[vc])"
)
# A label, and a separator after it or before it.
HEADING = (
    rf"""(?im){_LABEL}s?["'`*\\]*(?: ?[,;|\t]|  )"""
    rf"""|(?:[,;|\t]|\w  +) ?["'`*\\]*(?:\w+[_ ])?{_LABEL}s?["'`*\\]*(?: ?\r?$|\\[rn]|[)\]])"""
)
_find_heading = re2.compile(HEADING.encode()).search
_LONGEST_HEADER = 1000
_is_secret_label = re.compile(rf"(?i).*{_LABEL}|{_LABEL}s").fullmatch
_is_label = re.compile(r"#?(?:[\w/-]{1,30}(?:[ .]\b|$| (?=\())){0,3}(?:\([\w %$]+\))?").fullmatch
_is_ruler = re.compile(rb"[\s|:+=-]++").fullmatch

# A row ends with its line, even one that JSON has escaped, or with its bracket, as in SQL.
_ROW_END = re.compile(
    rb"""\r?\n|\\r\\n|\\n|[)\]](?:\s*+,|\s*+(?i:values)|,\s*+"\w{1,10}":\s*+\[)\s*+[(\[]"""
    rb"""|(?<=["'\d])[)\]](?:[\]};]|$)"""
)
_CELL = rb"""(?:^|(?<=[%(s)b])) *+((?:"(?:[^"]|"")*+"|'[^']*+'(?=[%(s)b]|$))?[^%(s)b]*+)"""
_CELLS = {each: re.compile(_CELL % {b"s": each}) for each in (b"\t", b"|", b",", b";")}
_CELLS[b"  "] = re.compile(rb"(\S++(?: \S++)*+)")


class _Cell(NamedTuple):
    start: int
    end: int
    text: str


def find(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield where the secret cells are."""
    done = 0
    while heading := _find_heading(data, done):
        rows = _rows(data, _row_start(data, done, heading.start()))
        start, end = next(rows)
        done = max(end, heading.end())
        separator = next((each for each in _CELLS if each in data[start:end].strip()), None)
        if not separator or end - start > _LONGEST_HEADER:
            continue
        header = _cells(data, start, end, separator)
        filled = [cell for cell in header if cell.text]
        line_before = data[max(0, start - 200) : max(0, start - 1)].rpartition(b"\n")[2]
        if len(filled) == 2 and separator in b"\t|" and separator in line_before:
            # The labels run down the first column, so the value stands beside this one.
            if _is_secret_label(filled[0].text) and " " not in filled[1].text:
                yield from _secrets(filled[1:])
        elif columns := _secret_columns(header, separator):
            for start, end in rows:
                if not _is_ruler(data, start, end):
                    cells = _cells(data, start, end, separator)
                    secrets = [cells[column] for column in columns if column < len(cells)]
                    # A row may lack a cell or have a stray one. Prose ends the table.
                    is_ragged = len(cells) != len(header)
                    if is_ragged and (len(cells) < 2 or any(" " in c.text for c in secrets)):
                        break
                    yield from _secrets(secrets)
                done = end


def _row_start(data: bytes, earliest: int, at: int) -> int:
    earliest = max(earliest, at - _LONGEST_HEADER)
    before = data[earliest:at]
    openings = [b"\n", b"\\n", b": ", b':"']
    openings += [a for a, z in ((b"(", b")"), (b"[", b"]")) if before.rfind(a) > before.rfind(z)]
    ends = [before.rfind(opening) + len(opening) for opening in openings if opening in before]
    return earliest + max(ends, default=0)


def _rows(data: bytes, start: int) -> Iterator[tuple[int, int]]:
    for end in _ROW_END.finditer(data, start):
        yield start, end.start()
        start = end.end()
    yield start, len(data)


def _cells(data: bytes, start: int, end: int, separator: bytes) -> list[_Cell]:
    cells = []
    for match in _CELLS[separator].finditer(data[start:end]):
        text = match[1].rstrip().strip(b"\"'`\\")
        at = start + match.start(1) + match[1].find(text)
        cells.append(_Cell(at, at + len(text), text.decode(errors="replace").strip("*\ufeff")))
    return cells


def _secret_columns(header: list[_Cell], separator: bytes) -> list[int]:
    """Return the columns that hold secrets, or none if the row is prose or code."""
    labels = [cell.text for cell in header]
    is_prose = any(" " in each and each.split(" ")[0].lower() in words.GRAMMAR for each in labels)
    is_code = separator in b",;" and not labels[-1]  # A line of arguments.
    if len(labels) < 2 or is_prose or is_code or not all(map(_is_label, labels)):
        return []
    is_postal = words.ADDRESS.search(" ".join(labels)) and not words.HAS_A_PIN.search(str(labels))
    return [
        column
        for column, label in enumerate(labels)
        if _is_secret_label(label) and not (is_postal and label.lower() == "pin")
    ]


def _secrets(cells: list[_Cell]) -> Iterator[tuple[int, int]]:
    for start, end, text in cells:
        if not (words.is_placeholder(text) or text.lower() in words.NO_VALUE):
            yield start, end
