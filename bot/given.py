"""A Python object in a setting that otherwise names a file."""

from typing import Any

from pydantic_core import core_schema


class Given(str):
    """Reads as a label, such as `frame 3fa9c1d2`, wherever settings are shown or compared.

    The API makes these. `value` is ready for use: a Source, a weights schedule, Signals, or a blend's parts.
    """

    value: Any

    def __new__(cls, label: str, value: Any = None) -> Given:
        given = super().__new__(cls, label)
        given.value = value
        return given

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls, serialization=core_schema.to_string_ser_schema())
