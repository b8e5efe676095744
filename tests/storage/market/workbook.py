"""Writes the least that makes an .xlsx file."""

from xml.sax.saxutils import escape
from zipfile import ZipFile

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_workbook(path, sheets):
    def cell(value):
        text = f'<c t="inlineStr"><is><t>{escape(str(value))}</t></is></c>'
        return text if isinstance(value, str) else f"<c><v>{value}</v></c>"

    def links(targets):
        each = (f'<Relationship Id="{i}" Type="{LINKS}/{kind}" Target="{to}"/>' for i, kind, to in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    names = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="s{i}"/>' for i, name in enumerate(sheets, 1))
    with ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", links([("b", "officeDocument", "xl/workbook.xml")]))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{MAIN}" xmlns:r="{LINKS}"><sheets>{names}</sheets></workbook>',
        )
        parts = [(f"s{i}", "worksheet", f"worksheets/{i}.xml") for i in range(1, len(sheets) + 1)]
        book.writestr("xl/_rels/workbook.xml.rels", links(parts))
        for (_, _, part), rows in zip(parts, sheets.values(), strict=True):
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/{part}", f'<worksheet xmlns="{MAIN}"><sheetData>{data}</sheetData></worksheet>'
            )
    return path
