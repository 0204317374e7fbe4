"""What a user may say about an uploaded file. The server imports this, so it needs no pyarrow."""

from dataclasses import dataclass

from betahat.errors import LimitError


@dataclass(frozen=True)
class UploadOptions:
    """None leaves a choice to the reader."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    categorical: tuple[str, ...] = ()
    missing_values: tuple[str, ...] | None = None


def too_large(most_bytes: int) -> LimitError:
    return LimitError(
        f"The file unpacks to more than {most_bytes:,} bytes (BETAHAT_MAX_UPLOAD_BYTES). "
        "Send fewer rows or columns."
    )
