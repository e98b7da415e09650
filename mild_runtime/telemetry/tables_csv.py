"""CSV files as spreadsheets and exporters save them: delimiters, titles, decimal commas, text."""

import csv
import gzip
import io
import re
import tempfile
import warnings
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from mild_runtime.errors import InputError

MAX_CHARACTERS = 500_000_000
MAX_COLUMNS = 2_000
_DELIMITERS = ",;\t|"
_LINES_SAMPLED = 40
_NO_VALUE = ["", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none"]
_NUMBER_LIKE = r"\W*\d[\d\W]*(?:[eE][-+]?\d+)?\D{0,8}"
_DECIMAL_COMMA = r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame
    """Indexed by line number."""
    delimiter: str

    def fault(self, line: object, cause: str) -> InputError:
        return InputError(f"{self.path}:{line}: {cause}")

    def text(self, name: str) -> pd.Series:
        """The column's cells that hold something."""
        text = self.cells[name].dropna().astype(str).str.strip()
        return text[~text.str.lower().isin(_NO_VALUE)]

    def numbers(self, name: str) -> pd.Series | None:
        """The column as numbers, or None if it is text. A mix of the two is refused."""
        if pd.api.types.is_numeric_dtype(self.cells[name]):
            return self.cells[name].astype(float)
        text = self.text(name)
        if len(text) and text.head(1000).str.fullmatch(_NUMBER_LIKE).mean() < 0.5:
            return None
        plain = text.str.replace("\N{MINUS SIGN}", "-")
        commas = plain[plain.str.fullmatch(_DECIMAL_COMMA)]
        decimal = self.delimiter == ";" or not commas.str.fullmatch(_MAYBE_THOUSANDS).all()
        if decimal and not plain.str.contains(".", regex=False).any():
            plain = plain.str.replace(",", ".")
        numbers = pd.to_numeric(plain, errors="coerce").astype(float)
        if numbers.isna().any():
            if text.str.contains(r"\d[-:/]\d|\.\d+\.").all():
                return None  # dates, times and addresses
            line = first_line(numbers.isna())
            raise self.fault(
                line,
                f"{text[line][:40]!r} in column {name!r} is not a plain number; write it without a unit or "
                "a thousands separator, or leave the cell empty",
            )
        return numbers.reindex(self.cells.index)


def first_line(chosen: pd.Series) -> int:
    return int(chosen.index[int(chosen.argmax())])


def read_text(path: Path, limit: int) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read(limit + 1)
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8, and name it .gz if it is gzipped"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if len(text) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 10**6} MB")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; it holds NUL bytes")
    return text


def read_sheet(path: Path) -> Sheet:
    content = read_text(path, MAX_CHARACTERS).encode()
    delimiter, header_line, names = _find_header(path, content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            cells = pd.read_csv(
                io.BytesIO(content),
                sep=delimiter,
                names=names,
                skiprows=header_line,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserWarning:
        raise InputError(f"{path}:{header_line + 1}: more cells than the header has names") from None
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: {str(error).rpartition('error: ')[2].strip()}") from None
    cells.index += header_line + 1
    cells = cells.dropna(how="all")
    # Files joined end to end repeat their header.
    named = next((name for name in names if not name.startswith("column ")), names[0])
    cells = cells[cells[named] != named]
    if cells.empty:
        raise InputError(f"{path}: has a header but no rows")
    return Sheet(path, cells, delimiter)


def _find_header(path: Path, content: bytes) -> tuple[str, int, list[str]]:
    """The header is the first line about as full as the fullest; a title above it fills fewer cells."""
    lines = [line.decode() for line in islice(io.BytesIO(content), _LINES_SAMPLED)]
    try:
        splits = {
            mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in lines]
            for mark in _DELIMITERS
        }
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from None
    # Commas also turn up inside numbers and names, so another mark wins if it splits most lines.
    filled = sum(bool(line.strip()) for line in lines)
    others = (mark for mark in _DELIMITERS[1:] if 2 * sum(len(row) > 1 for row in splits[mark]) > filled)
    delimiter = next(others, ",")
    rows = [[] if row[:1] and row[0].startswith("#") else row for row in splits[delimiter]]
    # pandas leaves the first column's name empty, so that cell counts whenever a later one is filled.
    later = [sum(bool(cell.strip()) for cell in row[1:]) for row in rows]
    fullness = [count + bool(count) for count in later]
    if max(fullness, default=0) < 2:
        raise InputError(
            f"{path}: not a table; expected a header, then rows with a time and at least one KPI"
        )
    index = next(i for i, count in enumerate(fullness) if count >= 2 and 3 * count >= 2 * max(fullness))
    names = [cell.strip() or f"column {number}" for number, cell in enumerate(rows[index], 1)]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path}: {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    if not any(re.match(r"\W*[^\W\d]", cell) for cell in rows[index]):
        raise InputError(f"{path}:{index + 1}: expected a header that names the columns")
    twice = [name for name in names if names.count(name) > 1]
    if twice:
        raise InputError(f"{path}:{index + 1}: two columns are named {twice[0]!r}")
    return delimiter, index + 1, names


def as_text(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Complete or not at all; gzipped if the name ends in .gz."""
    frame = frame.rename(columns=as_text)
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            frame.to_csv(path, index=False)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            frame.to_csv(Path(staging, path.name), index=False)
            Path(staging, path.name).replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
