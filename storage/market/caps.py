"""Market caps that count each company once."""

import pandas as pd

from storage.market.symbols import KNOWN

SHARE_CLASSES = (
    ("GOOGL", "GOOG"),
    ("FOXA", "FOX"),
    ("NWSA", "NWS"),
    ("UAA", "UA"),
    ("WBD", "DISCK"),
    ("CMCSA", "CMCSK"),
    ("BRK-B", "BRK-A"),
)


def count_once(caps: pd.DataFrame) -> pd.DataFrame:
    """Vendors give each share class the whole company's cap; share it among the classes in each snapshot."""
    values = caps.to_numpy(dtype=float, copy=True)
    column = {symbol: index for index, symbol in enumerate(caps.columns.tolist())}
    for classes in SHARE_CLASSES:
        columns = [column[name] for symbol in classes for name in KNOWN.names(symbol) if name in column]
        values[:, columns] /= (values[:, columns] > 0).sum(axis=1, keepdims=True).clip(min=1)
    return pd.DataFrame(values, caps.index, caps.columns)
