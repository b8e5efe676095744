"""Universe and weights files as people type them."""

from datetime import date

import pytest

from bot.decision.universe import parse_universe
from bot.errors import UsageError
from storage.errors import DataError
from storage.market.files.lists import read_universe, read_weights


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
    assert read_universe(write(text, encoding)) == ["AAPL", "BRK-B", "NA"]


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
