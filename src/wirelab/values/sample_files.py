"""Small, valid files of the common kinds, for a tool that takes a file and for a stub that must give one."""

import base64
import io
import zipfile
from functools import cache

# `@@` stands for a mark.
SAMPLES = {
    ".txt": "first line\n@@\nthird line\n",
    ".md": "---\ntitle: Sample\ntags: [one]\n---\n\n# Heading\n\n@@\n",
    ".json": '{"name": "@@", "items": [1, 2]}\n',
    ".yaml": "name: @@\nitems: [1, 2]\n",
    ".csv": "name,amount\n@@,1\nsecond,2\n",
    ".py": "def @@():\n    return 1\n",
    ".html": "<html><body><h1>Heading</h1><p>@@</p></body></html>\n",
}
# One black pixel.
_IMAGES = {
    ".png": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
    ".jpg": f"/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP{'/' * 86}wAALCAABAAEBAREA"
    "/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AN//Z",
    ".gif": "R0lGODdhAQABAIEAAAAAAAAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw==",
    ".webp": "UklGRhoAAABXRUJQVlA4TA4AAAAvAAAAAAcQEf0PRET/Aw==",
}
_EXTENSIONS = {
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/gif": ".gif",
    "image/webp": ".webp",
    "application/pdf": ".pdf",
    "application/zip": ".xlsx",  # a workbook is one
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
}
_PDF_TEXT = "BT /F1 12 Tf 72 720 Td (first line) Tj 0 -14 Td (second line) Tj ET"
_PDF_OBJECTS = (
    "<</Type/Catalog/Pages 2 0 R>>",
    "<</Type/Pages/Kids[3 0 R]/Count 1>>",
    "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 4 0 R>>>>/Contents 5 0 R>>",
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    f"<</Length {len(_PDF_TEXT)}>>\nstream\n{_PDF_TEXT}\nendstream",
)
_OFFICE = "http://schemas.openxmlformats.org"
_RELATIONS = f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{{}}</Relationships>'
_RELATION = f'<Relationship Id="{{1}}" Target="{{0}}" Type="{_OFFICE}/officeDocument/2006/relationships/{{1}}"/>'
_PART = '<Override PartName="/xl/{}.xml" '
_PART += 'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{}+xml"/>'
_FORMAT = '<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
_ROWS = "".join(
    f'<row r="{row}"><c r="A{row}" t="inlineStr"><is><t>{name}</t></is></c><c r="B{row}"><v>{row}</v></c></row>'
    for row, name in enumerate(("name", "first", "second"), 1)
)
# What every spreadsheet program writes: libraries crash on less.
_WORKBOOK = {
    "[Content_Types].xml": f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    f"{_PART.format('workbook', 'sheet.main')}{_PART.format('worksheets/sheet1', 'worksheet')}"
    f"{_PART.format('styles', 'styles')}</Types>",
    "_rels/.rels": _RELATIONS.format(_RELATION.format("xl/workbook.xml", "officeDocument")),
    "xl/_rels/workbook.xml.rels": _RELATIONS.format(
        _RELATION.format("worksheets/sheet1.xml", "worksheet") + _RELATION.format("styles.xml", "styles")
    ),
    "xl/styles.xml": f'<styleSheet xmlns="{_OFFICE}/spreadsheetml/2006/main">'
    '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="1"><fill><patternFill patternType="none"/></fill></fills><borders count="1"><border/></borders>'
    f'<cellStyleXfs count="1">{_FORMAT}</cellStyleXfs><cellXfs count="1">{_FORMAT}</cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
    "xl/workbook.xml": f'<workbook xmlns="{_OFFICE}/spreadsheetml/2006/main" '
    f'xmlns:r="{_OFFICE}/officeDocument/2006/relationships">'
    "<bookViews><workbookView/></bookViews>"
    '<sheets><sheet name="Sheet1" sheetId="1" r:id="worksheet"/></sheets></workbook>',
    "xl/worksheets/sheet1.xml": f'<worksheet xmlns="{_OFFICE}/spreadsheetml/2006/main"><dimension ref="A1:B3"/>'
    f'<sheetViews><sheetView workbookViewId="0"/></sheetViews><sheetData>{_ROWS}</sheetData></worksheet>',
}


@cache
def binary_sample(extension: str) -> bytes | None:
    if extension in _IMAGES:
        return base64.b64decode(_IMAGES[extension])
    return _workbook() if extension == ".xlsx" else _pdf() if extension == ".pdf" else None


def sample_of_type(media_type: str) -> bytes | None:
    """A binary file of this media type, if there is one."""
    return binary_sample(_EXTENSIONS.get(media_type, ""))


def _workbook() -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in _WORKBOOK.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _pdf() -> bytes:
    """One page with two lines. The table at its end gives the place of each object."""
    text, table = "%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "0000000000 65535 f \n"
    for number, body in enumerate(_PDF_OBJECTS, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(_PDF_OBJECTS) + 1
    text += f"xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n"
    return text.encode("latin-1")
