"""Users' price files: read exactly, or refused with the cause."""

import csv
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from storage.errors import DataError
from storage.market.files.csv import LIMIT_MB
from storage.market.files.source import Files
from storage.market.market import EXTRAS, FIELDS
from storage.market.synthetic import synthetic_market, write_folder

ALWAYS = date(1990, 1, 1), date(2030, 1, 1)
DAYS, CLOSES, VOLUMES = [date(2024, 6, 3), date(2024, 6, 14)], [1194.5, 1212.49], [50080500, 70100000]


@pytest.fixture
def write(tmp_path):
    def save(content, name="AAPL.csv"):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def load(path, symbols=None, period=ALWAYS):
    return Files(path).load(symbols, *period, EXTRAS)


PLAIN = "Date,Close,Volume\n2024-06-03,1194.5,50080500\n2024-06-14,1212.49,70100000\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r").strip(),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-8-sig"),
        ("Société Générale, cours de clôture\n\n" + PLAIN).encode("cp1252"),
        f"```csv\n{PLAIN}```\n",
        PLAIN + "   \n,,\nTotal,2406.99,120180500\n",
        PLAIN + "Downloaded from a vendor as of 06-15-2024\n",
        PLAIN + PLAIN,
        PLAIN.replace("00\n", "00,\n"),
        PLAIN.replace("Volume\n", "Volume\n,USD,shares\n"),
        PLAIN.replace(",", "\t"),
        "sep=;\nDate;Close;Volume\n14.06.2024;1.212,49;70.100.000\n03.06.2024;1\xa0194,5;50.080.500\n",
        'Date, Price, Vol.\n6/14/24, $1212.49 ,70.1M\n6/3/24,"$1,194.50","50,080,500"\n',
        'volume,close,date\n5.00805e7,1194.5,"Jun 3rd, 2024"\n7.01E7,1212.49,14-Jun-24\n',
        "date,close,volume\n45446,1194.5,50080500\n45457,1212.49,70100000\n",
        "time,close,Volume\n1717421400,1194.5,50080500\n1718371800,1212.49,70100000\n",
        "Date,Close,Volume\n2024-06-03 00:00:00-04:00,1194.5,50080500\n2024-06-14T04:00Z,1212.49,70100000\n",
        "<TICKER>,<DATE>,<CLOSE>,<VOL>\nAAPL.US,20240603,1194.5,50080500\naapl,20240614,1212.49,70100000\n",
        "Date,Adj Close,Volume,Name\n2024-06-03,1194.5,50080500,Apple\n2024-06-14,1212.49,70100000,Apple\n",
        PLAIN.replace("Date,Close,Volume", "Price,Close,Volume\nTicker,AAPL,AAPL\nDate,,"),
    ],
)
def test_one_table_however_it_is_saved(write, content):
    market = load(write(content))
    assert (market.symbols, market.days) == (("AAPL",), DAYS)
    assert market.close.ravel().tolist() == market.adj_close.ravel().tolist() == CLOSES
    assert market.volume.ravel() == pytest.approx(VOLUMES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Date,Close\n01/02/2024,5\n01/03/2024,6\n", r"line 2: Date '01/02/2024' .*day-first or month-first"),
        ("Date,Close\n13/02/2024,5\n14/02/2024,5\n02/15/2024,6\n", r"line 4: .*another order"),
        ("Date,Close\n2024-02-30,5\n", r"line 2: Date '2024-02-30' is not a date"),
        ("Date;Close\n2024-06-03;1.234\n", r"line 2: Close '1.234' could have decimals or thousands"),
        ('Date,Close\n2024-06-03,"1,234"\n', "could have decimals or thousands"),
        ("Date;Close\n2024-06-03;1,5\n2024-06-04;1,6\n2024-06-05;1.7\n", r"line 4: Close '1.7' lacks"),
        ("Title\n\nDate,Close\n\n2024-06-03,5\nremark\n2024-06-04,about 5\n", r"line 7: .* is not a number"),
        ("Date,Close\n2024-06-03,inf\n", "not a finite number"),
        ("Date,Close\n2024-06-03,1,234.5\n", r"line 2: .* has 3 values under 2 titles"),
        ('Date,Close,Note\n2024-06-03,5,"open\n2024-06-04,6,\n', "line 2: a quote is not closed"),
        ("Date,Close\n2024-06-03,5\n2024-06-03,6\n", r"line \d: AAPL has duplicate bars on 2024-06-03"),
        ("Date,Close,Close\n2024-06-03,5,6\n", "several columns titled Close"),
        ("date,symbol,close\n2024-06-03,=CMD(),5\n", r"line 2: symbol '=CMD\(\)' is not a ticker"),
        ("date,symbol,close\n2024-06-03,../x,5\n", "is not a ticker"),
        ("Date,Close\n", "no prices"),
        ("", "no row of titles"),
        (bytes(range(256)) * 20, "not a text file|no row of titles"),
    ],
)
def test_what_is_unclear_is_refused(write, content, message):
    with pytest.raises(DataError, match=message):
        load(write(content))


def test_a_file_over_the_limit_is_refused_unread(write):
    with write("").open("wb") as file:
        file.truncate(LIMIT_MB * 10**6 + 1)
    with pytest.raises(DataError, match="over the limit of 500 MB"):
        load(write("", "other.txt").with_name("AAPL.csv"))


def test_a_folder_of_exports_takes_symbols_from_file_names(write):
    for name in ("brk.b.CSV", "msft_us_d.csv", "NVDA Historical Data (1).csv", "AAPL.csv"):
        folder = write(PLAIN, name).parent
    write("symbol,weight\nAAPL,1\n", "weights.csv")
    market = load(folder)
    assert market.symbols == ("AAPL", "BRK-B", "MSFT", "NVDA")
    assert "weights.csv" in market.notes[-1]
    assert load(folder, ["MSFT", "NOPE"]).unknown == {"NOPE"}
    write(PLAIN, "HistoricalData_17.csv")
    with pytest.raises(DataError, match=r"name the file like AAPL\.csv"):
        load(folder)


@pytest.mark.parametrize("order", [("Price", "Ticker"), ("Ticker", "Price")])
def test_a_yfinance_download_of_several_tickers(write, order):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], ["AAPL", "MSFT"]], names=["Price", "Ticker"])
    frame = pd.DataFrame([[1, 2, 3, 4], [1.1, None, 5, None]], pd.Index(DAYS, name="Date"), columns)
    market = load(write(frame.reorder_levels(order, axis=1).to_csv(), "download.csv"))
    np.testing.assert_equal([market.close, market.volume], [[[1, 2], [1.1, np.nan]], [[3, 4], [5, np.nan]]])


def test_missing_columns_and_cells_are_filled_and_reported(write):
    market = load(
        write("Date,Close\n2024-06-03,5\n2024-06-04,null\n2024-06-05,0\n2024-06-06,6\n2024-06-08,6\n")
    )
    for name in FIELDS[:5]:
        np.testing.assert_equal(getattr(market, name).ravel(), [5, np.nan, np.nan, 6])
    assert np.isnan(market.volume).all()
    for words in (
        "lack dividends",
        "opening prices",
        "volumes",
        "non-positive",
        "closed are left out: 2024-06-08",
    ):
        assert words in " ".join(market.notes)


AS_TRADED = pd.DataFrame(
    {
        "date": ["2020-08-27", "2020-08-28", "2020-08-31", "2020-09-01"],
        "close": [400, 396, 100, 101],
        "volume": [10, 10, 40, 40],
        "adj_close": [99, 99, 100, 101],
        "dividend": [0, 4, 0, 0],
        "split": [1, 1, 4, 1],
    }
)


@pytest.mark.parametrize("without", [[], ["adj_close"], ["dividend", "split"]])
def test_as_traded_prices_come_out_split_adjusted_whatever_the_period(write, without):
    path = write(AS_TRADED.drop(columns=without).to_csv(index=False))
    market = load(path)
    assert market.close.ravel().tolist() == market.open.ravel().tolist() == [100, 99, 100, 101]
    assert market.adj_close.ravel() == pytest.approx([99, 99, 100, 101])
    assert market.volume.ravel().tolist() == [40] * 4
    earlier = load(path, period=(ALWAYS[0], date(2020, 8, 28)))
    assert earlier.close.ravel().tolist() == [100, 99]
    assert market.splits == earlier.splits == (("AAPL", date(2020, 8, 31), 4),)
    assert Files(path).latest_prices(["AAPL"], date(2020, 8, 28)) == {"AAPL": 99}


def test_splits_and_dividends_that_are_already_in_the_closes_do_not_count_twice(write):
    market = load(write("Date,Close,Dividends,Stock Splits\n2020-08-28,99,0,0\n2020-08-31,100,1,4\n"))
    assert market.close.ravel().tolist() == market.adj_close.ravel().tolist() == [99, 100]
    assert market.splits == (("AAPL", date(2020, 8, 31), 4),)


def test_a_split_that_nothing_confirms_is_reported_and_one_that_is_listed_is_applied(write):
    path = write(AS_TRADED[["date", "close"]].to_csv(index=False))
    assert load(path).close[0, 0] == 400
    assert "AAPL on 2020-08-31: the price moves -75%" in load(path).notes[-1]
    write("date,symbol,dividend,split\n2020-08-28,AAPL,4,1\n2020-08-31,AAPL,0,4\n", "actions.csv")
    market = load(path.parent)
    assert "AAPL on 2020-08-31: its 4:1 split is missing from the earlier prices" in market.notes[-1]
    assert market.adj_close[:, 0] == pytest.approx([99, 99, 100, 101])


def test_a_renamed_company_has_one_history(write):
    write("Date,Close,Adj Close\n2022-06-07,195,195\n2022-06-08,196,196\n", "FB.csv")
    folder = write("Date,Close,Adj Close\n2022-06-09,184,92\n", "META.csv").parent
    market = load(folder, ["FB"])
    assert (market.symbols, market.columns["FB"], market.unknown) == (("META",), 0, set())
    assert market.adj_close.ravel().tolist() == [97.5, 98, 92]
    assert Files(folder).latest_prices(["META"], date(2022, 6, 8)) == {"META": 196}


def test_a_reused_ticker_stays_apart(write):
    write("Date,Close\n2025-07-01,40\n", "FB.csv")
    assert load(write("Date,Close\n2025-07-01,720\n", "META.csv").parent).close.tolist() == [[40, 720]]


def test_a_former_ticker_never_gets_the_prices_of_its_next_owner(write):
    write("Date,Close\n2025-07-01,40\n", "FB.csv")
    write("Date,Close\n2026-06-01,3\n", "PARA.csv")
    market = load(write("Date,Close\n2025-07-01,720\n", "META.csv").parent, ["FB", "PSKY"])
    assert (market.symbols, market.columns["FB"], "PSKY" in market.columns) == (("META",), 0, False)
    assert "FB, PARA are left out" in market.notes[0]


@pytest.mark.parametrize("alias", ["OLD,NEW", "NEW,OLD"])
def test_an_alias_joins_two_histories(write, alias):
    write(f"other_symbol,symbol\n{alias}\n", "symbol-aliases.csv")
    folder = write("date,symbol,close\n2026-08-17,OLD,60\n2026-08-18,NEW,61\n", "prices.csv").parent
    assert load(folder, ["OLD"]).close.tolist() == [[60], [61]]


@pytest.fixture
def small():
    return synthetic_market(date(2023, 1, 1), date(2023, 12, 31), ["AAPL", "BK", "GOOG", "GOOGL"])


def test_a_folder_reads_back_with_its_reference_files(small, tmp_path):
    write_folder(small, tmp_path)
    (tmp_path / "symbol-aliases.csv").write_text("other_symbol,symbol\nPEAR,AAPL\n")
    market = load(tmp_path)
    for name in FIELDS:
        assert np.array_equal(getattr(market, name), getattr(small, name))
    assert (market.membership, market.sectors["BNY"]) == (small.membership, small.sectors["BK"])
    assert market.factors.to_numpy() == pytest.approx(small.factors.to_numpy(), abs=1e-6)
    assert market.caps.to_numpy() == pytest.approx(small.caps.to_numpy() / [1, 1, 2, 2])

    some = load(tmp_path, ["PEAR", "BNY", "NOPE"], (date(2023, 3, 1), date(2023, 3, 2)))
    assert (some.resolve(["PEAR", "BNY"]), some.unknown, len(some.days)) == (["AAPL", "BK"], {"NOPE"}, 2)
    none = load(tmp_path, ["AAPL"], (date(2030, 1, 1), date(2030, 2, 1)))
    assert (none.symbols, none.days, none.unknown) == ((), [], set())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("membership.csv", "symbol,from\nA,2020-01-01\n"),
        ("membership.csv", "symbol,start,end\nA,2020-01-01,2019-01-01\n"),
        ("market-caps.csv", "date,symbol,market_cap\n2020-01-02,A,lots\n"),
        ("factors/three.csv", ",Mkt-RF,SMB,HML,RF\n202401,1,2,3,4\n"),
    ],
)
def test_a_broken_reference_file_is_named(write, name, content):
    folder = write(PLAIN).parent
    write(content, name)
    with pytest.raises(DataError, match=name):
        load(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.set_index(["Date", "Ticker"]),
        lambda f: f.assign(Date=f.Date.dt.tz_localize("Asia/Tokyo"), Ticker=f.Ticker.astype("category")),
        lambda f: f.assign(Date=(f.Date + pd.Timedelta(hours=20)).dt.tz_localize("America/New_York")),
        lambda f: f.astype(str),
        lambda f: f.set_index("Date").rename_axis(None).drop(columns="Ticker"),
    ],
)
def test_parquet_as_pandas_writes_it(tmp_path, change):
    frame = pd.DataFrame({"Date": pd.to_datetime(DAYS), "Ticker": "brk.b", "Close": CLOSES})
    change(frame).to_parquet(path := tmp_path / "BRK-B.parquet", row_group_size=1)
    market = load(path, ["BRK-B"], DAYS)
    assert (market.days, market.close.ravel().tolist()) == (DAYS, CLOSES)


def test_a_broken_parquet_file_is_named(write):
    with pytest.raises(DataError, match=r"x\.parquet cannot be read"):
        load(write("PAR1 and no more", "x.parquet"))


ISO, US = "%Y-%m-%d", "%m/%d/%Y"


@pytest.mark.parametrize(
    ("name", "skip", "layout", "columns"),  # where the date, close and volume stand
    [
        ("yahoo-web-NVDA", 1, ISO, (0, 4, 6)),
        ("yahoo-2012-AAPL", 1, ISO, (0, 4, 5)),
        ("yfinance-multiheader-AAPL", 3, ISO, (0, 1, 5)),
        ("stooq-AAPL", 1, ISO, (0, 4, 5)),
        ("nasdaq-AAPL", 1, US, (0, 1, 2)),
        ("nasdaq-resaved-AAPL", 1, US, (0, 1, 2)),
        ("investing-AAPL", 1, US, (0, 1, 5)),
        ("alphavantage-AAPL", 1, ISO, (0, 4, 6)),
        ("tiingo-AAPL", 1, f"{ISO} %H:%M:%S%z", (2, 3, 7)),
        ("kaggle-long-AAPL", 1, ISO, (0, 4, 5)),
        ("lseg-semicolon-AAPL", 31, "%d-%b-%Y", (0, 1, 7)),
        ("marketwatch-AAPL", 1, US, (0, 4, 5)),
    ],
)
def test_vendors_files(real_data, name, skip, layout, columns):
    path = real_data / "vendor-files" / f"{name}.csv"
    lines = path.read_text("utf-8").splitlines()[skip:]
    if "semicolon" in name:
        lines = [line.translate(str.maketrans(",;", ".,", ".")) for line in lines]
    expected = sorted(
        (
            datetime.strptime(day, layout).date(),
            *(float(n.replace(",", "").replace("M", "e6").strip(" $")) for n in numbers),
        )
        for day, *numbers in ([row[column] for column in columns] for row in csv.reader(lines))
    )
    days, closes, volumes = map(list, zip(*expected, strict=True))
    market = load(path)
    assert (market.symbols, market.days, market.close.ravel().tolist()) == ((name[-4:],), days, closes)
    assert market.volume.ravel() == pytest.approx(volumes, rel=1e-12)


@pytest.mark.parametrize("without", [[], ["split", "dividend"]])
def test_real_as_traded_prices_match_yahoos_adjusted_ones(real_data, tmp_path, without):
    pd.read_parquet(real_data / "as-traded.parquet").drop(columns=without).to_parquet(
        tmp_path / "raw.parquet"
    )
    symbols, period = ["AAPL", "NKE", "V", "C"], (date(2006, 1, 1), date(2019, 12, 31))
    ours, yahoos = load(tmp_path / "raw.parquet", symbols, period), load(real_data, symbols, period)
    assert ours.symbols == yahoos.symbols
    assert np.nanquantile(np.abs(ours.close / yahoos.close - 1), 0.99) < 0.005


def test_old_caps_are_noted_only_where_they_may_be_read(write):
    write("date,symbol,market_cap\n2018-06-14,AAPL,9e11\n", "market-caps.csv")
    write(PLAIN, "SPY.csv")
    source = Files(write(PLAIN).parent)
    assert (
        "up to 6.0 years old (the snapshot of 2018-06-14)"
        in source.load(["AAPL"], *ALWAYS, ["caps"]).notes[-1]
    )
    assert "years old" not in str(
        [source.load(["SPY"], *ALWAYS, ["caps"]).notes, source.load(["AAPL"], *ALWAYS).notes]
    )
