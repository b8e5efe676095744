"""The Fama-French five factors, in the layout of Kenneth French's library."""

import re
from io import BytesIO
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from storage.errors import DataError
from storage.market.market import FACTORS
from storage.text import decode

URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp/F-F_Research_Data_5_Factors_2x3_CSV.zip"
MAX_BYTES = 10_000_000
MISSING = -99  # the library writes -99.99 or -999


def parse_factors(text: str, origin: object) -> pd.DataFrame:
    """The monthly block as fractions, by month end. The annual block below it has four-digit dates."""
    header = re.search(r"^.*Mkt-RF.*$", text, re.MULTILINE)
    titles = [title.strip() for title in header[0].split(",")[1:]] if header else []
    months = dict(re.findall(r"^ *(\d{6}) *,(.*)$", text, re.MULTILINE))
    try:
        positions = [titles.index(name) for name in FACTORS]
        percent = np.array([[float(row.split(",")[p]) for p in positions] for row in months.values()])
        starts = np.array([f"{month[:4]}-{month[4:]}" for month in months], dtype="datetime64[M]")
        ends = pd.to_datetime(starts) + pd.offsets.MonthEnd()
        return pd.DataFrame(np.where(percent > MISSING, percent / 100, np.nan), ends, FACTORS).sort_index()
    except ValueError, IndexError:
        raise DataError(
            f"{origin} should hold monthly rows like 202401,0.71,... under the titles {','.join(FACTORS)}. "
            "Use F-F_Research_Data_5_Factors_2x3 from Kenneth French's library as it comes."
        ) from None


def unzip_factors(content: bytes, origin: object) -> pd.DataFrame:
    try:
        with ZipFile(BytesIO(content)) as archive, archive.open(archive.namelist()[0]) as file:
            return parse_factors(decode(file.read(MAX_BYTES), origin), origin)
    except BadZipFile, IndexError:
        raise DataError(f"{origin} is not a zip of factors. Download it again.") from None
