class DataError(Exception):
    """Market data or a user's file is wrong or missing; trying again will not help."""


class DataUnavailable(Exception):
    """A source cannot be reached, or limits the rate; trying later may help."""


class DataFault(DataUnavailable):
    """A source answered, but refused our request, or our code failed on its reply. It is no outage."""


class LedgerError(Exception):
    """The ledger cannot be opened, read or written."""


class LedgerBusy(LedgerError):
    """Another process holds the trading lock."""


class WrongLedger(LedgerError):
    """The settings name a ledger that this Kellybot cannot use, however long it waits."""
