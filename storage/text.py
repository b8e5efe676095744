"""Users' files as text."""

from pathlib import Path

from storage.errors import DataError

ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]  # among all there are, a short file is often guessed wrong


def read_text(path: Path, limit_mb: int) -> str:
    refuse_large(path, limit_mb)
    return decode(path.read_bytes(), path)


def refuse_large(path: Path, limit_mb: int) -> None:
    if not path.is_file():
        raise DataError(f"There is no file at {path}. Check the path.")
    if path.stat().st_size > limit_mb * 10**6:
        raise DataError(f"{path} is over the limit of {limit_mb} MB. Check that it is the right file.")


def decode(content: bytes, origin: object) -> str:
    """Text with Unix line ends, in whichever of the usual encodings it was saved."""
    from charset_normalizer import from_bytes  # most commands read no file of the user's

    match = from_bytes(content, cp_isolation=ENCODINGS, threshold=1).best()
    if match is None:
        raise DataError(f"{origin} is not a text file. Save it as plain text or CSV.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")
