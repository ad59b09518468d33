import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter

from lineal.errors import DataError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        path = tmp_path / "book.XLSX"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number + 1, 1, row)
        return path

    return book


def test_cells_keep_their_values_under_a_title(book, read):
    rows = [
        (0.1234567890123456, "a", True, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(8, 30)),
        (1e-15, None, False, date(2024, 1, 3), datetime(2024, 1, 3), time(9)),
    ]
    path = book(Data=[["Sales"], [], list("ygbdmt"), rows[0], [], rows[1]])
    assert read(path, "ygb") == [row[:3] for row in rows]
    assert read(path, "dmt", labels="dmt") == [
        ("2024-01-02", "2024-01-02 03:04:00", "08:30:00"),
        ("2024-01-03", "2024-01-03", "09:00:00"),
    ]
    assert read(path, "y", decimal=",") == [row[:1] for row in rows]
    assert open_files(path, ReadOptions(), ["y"]).names == list("ygbdmt")


def test_late_text_is_refused_with_its_row(book, read):
    with pytest.raises(DataError, match=r"`<0\.5` at row 1503 of sheet `Data`"):
        read(book(Data=[["y"], *[[1.5]] * 1500, ["<0.5"]]), "y")


def test_the_sheet_is_found_or_must_be_named(book, read):
    path = book(Notes=[["Read me"]], Blank=[], May=[["y", "x"], [1, 2]], June=[["y"], [3]])
    assert read(path, "yx") == [(1, 2)]
    with pytest.raises(DataError, match=r"`May`, `June`.*--sheet"):
        read(path, "y")
    assert [read(path, "y", sheet=sheet) for sheet in ("june", 4, "4")] == [[(3,)]] * 3
    with pytest.raises(DataError, match="Did you mean `June`"):
        read(path, "y", sheet="Jnue")
    with pytest.raises(DataError, match="empty"):
        read(path, "y", sheet="Blank")


def test_a_damaged_workbook_is_refused(save, read):
    with pytest.raises(DataError, match="damaged"):
        read(save("y\n1\n", "a.xlsx"), "y")


def test_error_cells_are_read_as_they_are_in_csv(tmp_path, read):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(["yx", (1, 2), (3, 4), (5, 6)]):
            sheet.write_row(number + 1, 1, row)
        sheet.write_formula("B3", "=NA()", None, "#N/A")
        sheet.write_formula("C4", "=1/0", None, "#DIV/0!")
    with pytest.raises(DataError, match="`x` holds `#DIV/0!` at row 4"):
        read(path, "yx")
    assert read(path, "yx", na="#DIV/0!") == [(None, 2), (3, None), (5, 6)]


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_and_dates_mean_the_same_in_either_date_system(date_1904, tmp_path, read):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx", {"date_1904": date_1904}) as workbook:
        sheet = workbook.add_worksheet()
        clock, day = (workbook.add_format({"num_format": code}) for code in ("hh:mm", "yyyy-mm-dd"))
        sheet.write_row(0, 0, "td")
        for row, hours in enumerate([0, 6, 18], 1):
            sheet.write_number(row, 0, hours / 24, clock)
            sheet.write_datetime(row, 1, date(1970, 1, 1 + row), day)
    assert read(path, "td") == [(0, 1), (6 * 3600, 2), (18 * 3600, 3)]


def test_a_merged_cell_holds_for_all_its_rows(tmp_path, read):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        merged = {"B1:C1": "Yield", "B2:B3": "g", "C2:C3": "y", "B4:B6": "a", "B8:B10": "b"}
        for cells, value in merged.items():
            sheet.merge_range(cells, value)
        sheet.write_column("C4", [1, 2, 3, 4, 5, 6])
    assert read(path, "gy") == [("a", 1), ("a", 2), ("a", 3), (None, 4), ("b", 5), ("b", 6)]


def test_so_it_does_in_opendocument(tmp_path, read):
    def cell(value, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'

    blank, covered = '<table:table-cell table:number-columns-repeated="2"/>', "<table:covered-table-cell/>"
    tall = 'table:number-rows-spanned="2"'
    rows = [cell("g") + cell("y"), cell("a", tall) + cell(1), covered + cell(2), "<table:table-cell/>" + cell(5)]
    body = "".join(f"<table:table-row>{blank}{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            f'<table:table-row table:number-rows-repeated="3">{blank}</table:table-row>{body}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read(path, "gy") == [("a", 1), ("a", 2), (None, 5)]


def test_only_cells_of_text_have_a_decimal_mark(book, read):
    path = book(Data=[["y"], [836.5], ["1.167"], [1.167]])
    assert read(path, "y", decimal=",") == [(836.5,), (1167,), (1.167,)]
    assert read(path, "y") == [(836.5,), (1.167,), (1.167,)]
    assert read(book(Data=[["y"], [2.5], ["3,25"], [1e-20]]), "y") == [(2.5,), (3.25,), (1e-20,)]
    with pytest.raises(DataError, match=r"`1,167` at row 4 .* ambiguous"):
        read(book(Data=[["y"], [2.5], ["1,167"]]), "y")


def test_a_sheet_can_lack_a_header_and_end_early(book, read):
    path = book(Data=[[1, 2], [3, 5], [4, 4], [], ["Source", "us"]])
    assert read(path, ["column_1", "column_2"], header=False, last_line=4) == [(1, 2), (3, 5), (4, 4)]
    with pytest.raises(DataError, match="header=False"):
        read(path, "21")
