"""One table of prices, in every shape and wrapping that people keep it in."""

import gzip
import pickle
from datetime import date
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from storage.errors import DataError
from storage.market.files import csv
from storage.market.files.source import Files, Frame
from tests.storage.market.workbook import write_workbook

ALWAYS = date(1990, 1, 1), date(2030, 1, 1)
DAYS = pd.bdate_range("2024-03-04", "2024-03-15", name="Date")  # over the change to summer time
WIDE = pd.DataFrame({"DAY": np.arange(10) + 50.0, "LOW": np.arange(10) / 2 + 200}, DAYS)
LONG = WIDE.rename_axis(columns="Ticker").stack().rename("Close")
YFINANCE = pd.concat(
    {"Close": WIDE, "Low": WIDE - 1, "Volume": WIDE * 0 + 9}, axis=1, names=["Price", "Ticker"]
)
ONE = WIDE[["LOW"]].set_axis(["Close"], axis=1)


def assert_loads(source, symbols=("DAY", "LOW")):
    market = source.load(symbols, *ALWAYS)
    assert (market.symbols, market.days) == (symbols, list(DAYS.date))
    assert market.close.tolist() == market.adj_close.tolist() == WIDE[list(symbols)].to_numpy().tolist()


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
@pytest.mark.parametrize(
    "frame",
    [
        WIDE,
        WIDE.rename_axis(None),
        WIDE.assign(Remarks="checked"),
        WIDE.tz_localize("America/New_York"),
        WIDE.set_axis(DAYS.date),
        WIDE.add_suffix(".Close"),
        WIDE.add_prefix("Adj Close_"),
        LONG.to_frame(),
        LONG.reset_index().sort_values(["Ticker", "Date"]),
        YFINANCE,
        YFINANCE.swaplevel(axis=1),
    ],
)
def test_every_shape_from_every_source(tmp_path, frame, kind):
    if kind == "frame":
        assert_loads(pickle.loads(pickle.dumps(Frame(frame))))
    else:
        getattr(frame, f"to_{kind}")(tmp_path / f"prices.{kind}")
        assert_loads(Files(tmp_path))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (WIDE[::-1], "unsorted dates: 2024-03-14 comes after 2024-03-15"),
        (pd.concat([WIDE, WIDE[-1:]]), "repeated dates: 2024-03-15"),
        (pd.concat([LONG, LONG[:1]]), "repeated dates: 2024-03-04 is a duplicate for DAY"),
        (WIDE.reset_index(drop=True), "has the columns DAY, LOW|not a date"),
        (WIDE.pct_change(), "returns or weights"),
        (WIDE[:0], "no prices"),
        (ONE, "no symbol column"),
        (WIDE.astype(str).replace("51.0", "soon"), "DAY 'soon' is not a number"),
    ],
)
def test_a_frame_that_cannot_be_meant(frame, message):
    with pytest.raises(DataError, match=message):
        Frame(frame)


def test_a_frame_is_copied():
    frame = WIDE.copy()
    source = Frame(frame)
    frame.iloc[0, 0] = 1
    assert_loads(source)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("written_in", ["America/Los_Angeles", "America/New_York", "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize(("hours", "zone"), [(0, "America/New_York"), (16, "America/New_York"), (0, "UTC")])
def test_stamps_with_any_offset(tmp_path, kind, hours, zone, written_in):
    stamps = (DAYS + pd.Timedelta(hours=hours)).tz_localize(zone).tz_convert(written_in)
    getattr(ONE.set_axis(stamps), f"to_{kind}")(tmp_path / f"LOW.{kind}")
    assert_loads(Files(tmp_path), ("LOW",))


@pytest.mark.parametrize(
    "name",
    [
        *("LOW.csv.gz", "LOW.csv.bz2", "LOW.csv.xz", "LOW.csv.zip", "low-2024.txt", "low_daily.csv"),
        *("us/nyse stocks/1/low.us.txt", "LOW/2024.csv", "LOW/daily.csv"),
    ],
)
def test_a_file_wherever_and_however_it_is_kept(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    ONE.to_csv(tmp_path / name)
    assert_loads(Files(tmp_path), ("LOW",))


def test_a_sub_folder_serves_only_what_the_folder_lacks(tmp_path):
    (tmp_path / "old").mkdir()
    ONE.to_csv(tmp_path / "LOW.csv")
    WIDE.assign(LOW=7).to_csv(tmp_path / "old" / "all.csv")
    (tmp_path / "old" / "broken.xlsx").write_text("no workbook")
    assert_loads(Files(tmp_path))


def test_a_file_for_each_field_beside_a_schedule_of_weights(tmp_path):
    WIDE.to_csv(tmp_path / "close.csv")
    (WIDE * 10).to_csv(tmp_path / "volume.csv")
    (WIDE * 0 + 0.5).to_csv(tmp_path / "mix.csv")
    assert_loads(Files(tmp_path))
    assert Files(tmp_path).load(None, *ALWAYS).volume[0].tolist() == [500, 2000]


def test_a_zip_or_workbook_of_several_symbols(tmp_path):
    with ZipFile(tmp_path / "all.zip", "w") as archive:
        for symbol in WIDE:
            archive.writestr(f"daily/{symbol}.csv", WIDE[symbol].rename("Close").to_csv())
    assert_loads(Files(tmp_path / "all.zip"))
    serials = (DAYS - pd.Timestamp("1899-12-30")).days
    sheets = {symbol: [("Date", "Close"), *zip(serials, WIDE[symbol], strict=True)] for symbol in WIDE}
    assert_loads(Files(write_workbook(tmp_path / "all.xlsx", {"Read me": [["Notes"]], **sheets})))


def test_a_compressed_file_that_is_broken_or_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("storage.market.files.folder.LIMIT_MB", csv.LIMIT_MB // 500)
    for content, message in ((gzip.compress(b"0" * 10**7), "over the limit"), (b"text", "cannot be opened")):
        (tmp_path / "LOW.csv.gz").write_bytes(content)
        with pytest.raises(DataError, match=message):
            Files(tmp_path).load(None, *ALWAYS)


def test_members_under_other_titles(tmp_path):
    (tmp_path / "Membership.csv").write_text(
        "ticker,start_date,end_date\nLOW,2020-01-02,\nDAY,2020-01-02,NaT\n"
    )
    assert Files(tmp_path).membership().on(date(2024, 1, 2)) == ["DAY", "LOW"]
