"""Converts an uploaded file, of any format that we take, to a stored table."""

import gzip
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from betahat.errors import DataError
from betahat_service.tables.csv_upload import convert_csv
from betahat_service.tables.parquet_upload import convert_parquet
from betahat_service.tables.upload_options import UploadOptions, too_large
from betahat_service.tables.upload_summary import UploadSummary

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"  # with the first byte of a page header, since PAR1 may name a column
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def convert_upload(
    source: Path, target: Path, options: UploadOptions, most_bytes: int
) -> UploadSummary:
    """Writes `target`, and scratch files beside it. After an error, the caller deletes it."""
    with TemporaryDirectory(dir=target.parent) as folder:
        scratch = Path(folder)
        if _starts_with(source, _GZIP):
            source = _unpack(source, scratch / "unpacked", most_bytes)
        if _starts_with(source, *_WORKBOOKS):
            raise DataError(
                "The file is an Excel workbook or a zip archive. Save the sheet as CSV (UTF-8), "
                "or unpack the archive, and upload that."
            )
        if _starts_with(source, _PARQUET):
            return convert_parquet(source, target, options, most_bytes).summary()
        return convert_csv(source, target, options, scratch).summary()


def _starts_with(path: Path, *signatures: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(signatures)


def _unpack(source: Path, target: Path, most_bytes: int) -> Path:
    try:
        with gzip.open(source) as packed, target.open("wb") as unpacked:
            while chunk := packed.read(2**20):
                if packed.tell() > most_bytes:
                    raise too_large(most_bytes)
                unpacked.write(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError("The gzip file is damaged or cut short. Pack it again.") from None
    return target
