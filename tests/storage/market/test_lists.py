"""Universe and weights files as people type them."""

from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from bot.decision.universe import parse_universe
from bot.errors import UsageError
from storage.errors import DataError
from storage.market.files.lists import read_mix, read_universe
from storage.market.synthetic import InMemory, synthetic_market
from tests.storage.market.workbook import write_workbook


def read_weights(source):
    return read_mix(source).weights


@pytest.fixture
def write(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "list.csv").write_text(text, encoding)
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "AAPL\nBRK-B\nNA\n",
        "aapl, brk.b; na aapl",
        "# Mine\r\n- $AAPL  # the big one\r\n\r\n- NYSE:BRK/B\r\n- NA\r\n",
        '["AAPL", "BRK.B", "NA"]',
        'Symbol,Note\nAAPL,"Two\nlines"\nBRK.B,Société Générale\nNA,\n',
        "Ticker\nAAPL\nBRK.B\nNA\n",
        'My list\n\nName,Symbol\n"Apple, Inc.",AAPL\nBerkshire,BRK B\nNano Labs,NA\n',
    ],
)
def test_a_universe(write, text, encoding):
    assert read_universe(write(text, encoding)).symbols == ["AAPL", "BRK-B", "NA"]


@pytest.mark.parametrize(
    "text", ["AAPL\nMSFT,Microsoft Corp\n", "AAPL\n=SUM(A1)\n", "AAPL\n../x\n", "AAPL\n0.5\n"]
)
def test_a_universe_with_something_else_in_it(write, text):
    with pytest.raises(DataError, match=r"line 2: .* is not a ticker"):
        read_universe(write(text))


def test_a_universe_by_name_list_or_path(write):
    assert parse_universe("S&P 500").name == "sp500"
    assert len(parse_universe("Large50").fixed) == 50
    assert parse_universe("fb, META,brk/b").fixed == ("FB", "BRK-B")
    for text, message in (("lists/mine", "no universe file"), (str(write("# none\n")), "names no symbol")):
        with pytest.raises(UsageError, match=message):
            parse_universe(text)


@pytest.mark.parametrize(
    "text",
    [
        "symbol,weight\nAAPL,0.6\nBRK-B,0.25\n",
        "My mix\n\nTicker;Name;Weight\naapl;Apple;0,6\nBRK.B;Berkshire;25 %\nTotal;;0,85\n",
        "Symbol,Weight (%)\nAAPL,60\nBRK-B,25%\n",
        "AAPL,0.6\nBRK-B,.25\n",
        "# Mine\nAAPL 60%\nBRK-B: 25%  # Berkshire\n",
        "My mix\n,0,\n,,\nAAPL,0.6,\nBRK-B,0.25,\n",
        '"AAPL","0.6"\n,\n"BRK-B","0.25"\n',
        "symbol weight\nAAPL   0.6\nBRK-B  0.25\n",
    ],
)
def test_a_fixed_mix(write, text):
    assert read_weights(write(text)) == {date.min: pytest.approx({"AAPL": 0.6, "BRK-B": 0.25})}


@pytest.mark.parametrize(
    "text",
    [
        "date,symbol,weight\n2024-02-15,SPY,1\n2024-01-02,AAPL,0.5\n",
        "1/2/2024,AAPL,50%\n2/15/2024,SPY,100%\n",
        "Date,AAPL,SPY\n2024-01-02,0.5,\n2024-02-15,0,1\n",
    ],
)
def test_a_schedule(write, text):
    held = {day: {s: w for s, w in mix.items() if w} for day, mix in read_weights(write(text)).items()}
    assert held == {date(2024, 1, 2): {"AAPL": 0.5}, date(2024, 2, 15): {"SPY": 1}}


def test_rounding_is_forgiven_and_taken_back(write):
    weights = read_weights(write("".join(f"{symbol},16.7%\n" for symbol in "ABCDEF")))[date.min]
    assert list(weights.values()) == pytest.approx([1 / 6] * 6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("AAPL,0.5\nMSFT,-0.1", "line 3: weight '-0.1' is negative"),
        ("AAPL,NaN", "line 2: weight 'NaN' is not a number"),
        ("AAPL", "line 2: weight '' is not a number"),
        ("AAPL,0.5\nMSFT,0.501", "sum to 1.001, above 1"),
        ("AAPL,60\nMSFT,40", "like 25%"),
        ("AAPL,0,5", "line 2: .* 3 values under 2 titles"),
        ("FB,0.2\nMETA,0.3", "line 3: .* duplicate weight for META"),
        ("AAPL,0.5\nCash,0.5", "stays in cash"),
        ("", "holds no weights"),
    ],
)
def test_weights_that_cannot_be_meant(write, rows, message):
    with pytest.raises(DataError, match=message):
        read_weights(write(f"symbol,weight\n{rows}\n"))


def test_monthly_dates_that_read_both_ways_are_refused(write):
    with pytest.raises(DataError, match="day-first or month-first"):
        read_weights(write("date,symbol,weight\n01/02/2024,AAPL,1\n01/03/2024,MSFT,1\n"))


FUND = """Example Fund
Fund Holdings as of,"Dec 29, 2023"
Stock,"-"
Cash,"-"
\xa0
Ticker,Name,Asset Class,Market Value,Weight (%),Market Currency
"AAPL","APPLE","Equity","6,000.00","60.00","USD"
"BRKB","BERKSHIRE B","Equity","2,500.00","25.00","USD"
"SAN","SANTANDER","Equity","1,000.00","10.00","EUR"
"XTSLA","BLK CSH FND","Money Market","600.00","6.00","USD"
"USD","USD CASH","Cash","-100.00","-1.00","USD"
"ESH4","S&P500 EMINI","Futures","0.00","0.00","USD"
\xa0
"A notice, with commas.
It runs, as they do, over two lines."
And one, two, three, four, five, six, seven more.
"""
EXPORTS = [
    FUND,
    """"Positions as of 2024/01/02","",""

"Symbol","Market Value","% Of Account"
"AAPL","$6,000.00","60%"
"BRK/B","$2,500.00","25%"
"AAPL 01/19/2024 150.00 C","$5","--"
"Cash & Cash Investments","$1,495","15%"
"Account Total","$10,000.00","--"
""",
    """Account,Symbol,Description,Current Value,Percent Of Account
X1,SPAXX**,HELD IN MONEY MARKET,$1500,25%,
X1,AAPL,APPLE,$4500.00,75%,
X2,AAPL,APPLE,$1500.00,37.5%,
X2,BRKB,BERKSHIRE,$2500,62.5%,

"Brokerage services, and more."
""",
    """Fund Name:,Example,,
Ticker Symbol:,XMPL,,
Holdings:,As of 29-Dec-2023,,

Name,Ticker,Weight,Shares Held
APPLE,AAPL,60.0,5
BERKSHIRE,BRK.B,25.0,7
US DOLLAR,-,15.0,9
""",
    """Symbol,Shares,Total Value
AAPL,3,600
BRK B,1,250
CASH,,150

Trade Date,Symbol,Shares,Price
1/2/24,KO,1,60
""",
    "date,company,ticker,weight (%)\n01/02/2024,APPLE,AAPL,60%\n01/02/2024,BERKSHIRE,BRK/B,25%\n",
]


@pytest.mark.parametrize("text", EXPORTS)
def test_holdings_and_positions_as_exported(write, text):
    assert read_universe(write(text)).symbols == ["AAPL", "BRK-B"]
    assert read_weights(write(text)) == {date.min: pytest.approx({"AAPL": 0.6, "BRK-B": 0.25})}


def test_what_is_no_us_stock_is_named_and_left_out(write):
    assert read_mix(write(FUND)).left_out == read_universe(write(FUND)).left_out == ["SAN", "ESH4"]
    listing = read_universe(
        write("###BIG TECH,NASDAQ:AAPL,LSE:BP,###BANKS,NYSE:JPM,NYSE:BAC/PL,CME_MINI:ES1!")
    )
    assert (listing.symbols, listing.left_out) == (["AAPL", "JPM", "BAC-PL"], ["LSE:BP", "CME_MINI:ES1!"])


def test_a_workbook_of_holdings(tmp_path):
    rows = [["As of 2024"], ["Ticker", "Name", "Weight (%)"], ["AAPL", "Apple", 0.6], ["KO", "Coke", 0.4]]
    path = write_workbook(tmp_path / "fund.xlsx", {"About": [["A fund"]], "Holdings": rows})
    assert read_universe(path).symbols == ["AAPL", "KO"]
    assert read_weights(path) == {date.min: {"AAPL": 0.6, "KO": 0.4}}


MIX = pd.Series({"AAPL": 0.6, "brk.b": 0.25})
DATED = pd.DataFrame([MIX, MIX[:1]], pd.to_datetime(["2024-01-02", "2024-02-15"]))


@pytest.mark.parametrize("mix", [MIX, MIX.rename("weight"), MIX.rename("mine"), MIX.rename_axis("Ticker")])
def test_a_series_as_it_is_or_saved(write, mix):
    for source in (mix, mix.to_dict(), write(mix.to_csv())):
        assert read_weights(source) == {date.min: {"AAPL": 0.6, "BRK-B": 0.25}}
    assert read_universe(write(pd.Series(mix.index.tolist()).to_csv())).symbols == ["AAPL", "BRK-B"]


def test_a_frame_of_weights_as_it_is_or_saved(write):
    long = DATED.stack().dropna()
    for source in (DATED, long, {day: row.dropna() for day, row in DATED.iterrows()}, write(DATED.to_csv())):
        held = {day: {s: w for s, w in mix.items() if w} for day, mix in read_weights(source).items()}
        assert held == {date(2024, 1, 2): {"AAPL": 0.6, "BRK-B": 0.25}, date(2024, 2, 15): {"AAPL": 0.6}}
    for source, message in (
        (DATED[::-1], "unsorted"),
        (pd.concat([DATED] * 2).sort_index(), "repeated"),
        ({}, "no weights"),
    ):
        with pytest.raises(DataError, match=message):
            read_mix(source)


@pytest.fixture(scope="module")
def sixty():
    return synthetic_market(date(2024, 1, 1), date(2024, 6, 28), 60)


def test_a_typo_is_refused_and_a_few_unpriced_names_in_an_export_or_long_file_are_not(write, sixty):
    def check(text):
        universe = parse_universe(text)
        universe.refuse_typos(InMemory(sixty).load(universe.fixed, date.min, date.max), universe.fixed)

    check(str(write("Symbol,Security\nSYN001,One\nSYN002,Two\nNOPE,Listed later\n")))
    check(str(write("\n".join([*sixty.symbols[:12], "NOPE"]))))
    for text in ("SYN001\nSYN002\nNOPE", "Symbol,Security\nSYN001,One\nNOPE,Two\nNOR,Three\n"):
        with pytest.raises(UsageError, match="no prices for NOPE"):
            check(str(write(text)))
    with pytest.raises(UsageError, match="no prices for NOPE"):
        check("sp500,NOPE")


def test_top50_ranks_members_on_past_dollar_volume_and_joins_a_union(sixty):
    day = date(2024, 5, 31)
    dollars = pd.DataFrame(sixty.close * sixty.volume, sixty.days, sixty.symbols).loc[:day]
    expected = sorted(dollars[sixty.membership.on(day)][-63:].mean().nlargest(50).index)
    volume = sixty.volume.copy()
    volume[sixty.rows_through(day) :, ::2] *= 1000
    assert parse_universe("top50").on(replace(sixty, volume=volume), day) == expected
    assert parse_universe(f"Top50, SPY, {expected[0]}").on(sixty, day) == [*expected, "SPY"]
    assert parse_universe("sp500,AGG").on(sixty, day) == [*sixty.membership.on(day), "AGG"]
    assert parse_universe("ALL,KO").fixed == ("ALL", "KO")
