"""Following an error's advice gives the right answer. Each option is taken from the message itself."""

import ast
import dataclasses
import io
import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import lineal
from lineal.cli import app
from lineal.cli.options import Reading
from lineal.sources import ReadOptions

OFFER = re.compile(r'(\w+)=("[^"]*"|\w+) \(command: (--[\w-]+(?:[ =]"[^"]*"| \d+)?)\)')
NEVER_ADVISED = {"where", "chunk_rows", "scheduler", "storage_options"}
"""These change how the work is done, and never what the data means."""


class Case(NamedTuple):
    content: str | bytes
    option: str
    cue: str = ""
    """Where there are several offers, the words that lead up to the one that fits."""
    formula: str = "y ~ x"
    slope: float = 2
    rows: int = 3
    name: str = "data.csv"


def workbook(**sheets):
    with pd.ExcelWriter(stream := io.BytesIO(), engine="xlsxwriter") as writer:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(writer, sheet_name=name, header=False, index=False)
    return stream.getvalue()


PLAIN = "y,x\n3,1\n5,2\n9,4\n"
CELLS = [["y", "x"], [3, 1], [5, 2], [9, 4]]
NUMBERED = "column_1 ~ column_2"
SHORT = "y,x\n" + "".join(f"{y},{x}\n" for x, y in [(1, 3), (2, 5), (4, 9)] * 30_000)
CASES = {
    "colons": Case(PLAIN.replace(",", ":"), "separator"),
    "tildes and a comma": Case("y~x~note\n3~1~a\n5~2~b, c\n9~4~d\n", "separator"),
    "point between thousands": Case("y;x\n1672;836\n2334;1.167\n1800;900\n", "decimal", "means 1167"),
    "point before decimals": Case("y;x\n4;2\n2.334;1.167\n6;3\n", "decimal", "means 2.334"),
    "comma between thousands": Case('y,x\n1672,836\n2334,"1,167"\n1800,900\n', "decimal", "means 1167"),
    "comma before decimals": Case('y,x\n4,2\n"2,334","1,167"\n6,3\n', "decimal", "means 2.334"),
    "late mark": Case(SHORT.replace(",", ";") + "2335;1.167\n", "decimal", "means 1167", rows=90_001),
    "text in a sheet": Case(
        workbook(a=[["y", "x"], [5, 2.5], [2334, "1,167"], [6, 3]]), "decimal", "means 1167", name="a.xlsx"
    ),
    "cp1252": Case(("Café\n" + PLAIN).encode("cp1252"), "encoding"),
    **{name: Case(PLAIN.encode(name), "encoding") for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "two sheets": Case(workbook(**{"May 2024": CELLS, "June": CELLS[:3]}), "sheet", name="a.xlsx"),
    "question mark": Case(PLAIN + "7,?\n", "na"),
    "dash": Case(PLAIN + "-,7\n", "na"),
    "two dashes": Case(PLAIN + "--,7\n", "na"),
    "like a flag": Case(PLAIN + "-na-,7\n", "na"),
    "footnote": Case(PLAIN + "Source: our survey,\n", "na"),
    "no header": Case(PLAIN[4:], "header", "row of data", NUMBERED),
    "no header in a sheet": Case(workbook(a=CELLS[1:]), "header", "row of data", NUMBERED, name="a.xlsx"),
    "numbers for names": Case("0,1" + PLAIN[3:], "header", "are names", "`0` ~ `1`"),
    "note below": Case(PLAIN + "\nCopyright\n", "last_line"),
    "late second table": Case(SHORT + "\n\ny,x,z\n1,5,3\n", "last_line", rows=90_000),
    "inexact total": Case("g,y,x\na,3,1\nb,5,2\nc,9,4\nTotal,19,8\n", "last_line", "leave it out"),
    "large firm": Case("g,y,x\na,3,1\nb,5,2\nc,9,4\nTotal,41,20\n", "last_line", "is data", rows=4),
    "day first": Case("y,x\n3,01/02/2024\n5,02/02/2024\n9,04/02/2024\n", "date_order", "day first"),
    "month first": Case("y,x\n3,02/01/2024\n5,02/02/2024\n9,02/04/2024\n", "date_order", "or else"),
    "either century": Case("y,x\n3,13/02/54\n5,14/02/54\n9,16/02/54\n", "first_year"),
    "one level": Case("y,x\n1,Flat\n2,house\n4,House\n", "letter_case"),
    "two levels": Case("y,x\n1,AA\n2,aa\n4,aa\n", "letter_case", "if not"),
}


def offer(error, case):
    message = str(error.value)
    found = OFFER.search(message, message.index(case.cue))
    assert found, message
    assert found[1] == case.option
    return {found[1]: ast.literal_eval(found[2])}, shlex.split(found[3])


@pytest.mark.parametrize("name", CASES)
def test_advice_leads_to_the_right_answer(name, save, capsys):
    case = CASES[name]
    path = save(case.content, case.name)
    with pytest.raises(lineal.DataError) as error:
        lineal.fit(case.formula, path)
    model = lineal.fit(case.formula, path, **offer(error, case)[0])
    assert (np.asarray(model.coef)[1:].tolist(), model.n_obs) == (pytest.approx([case.slope]), case.rows)

    command = ["fit", str(path), case.formula, "--format", "json"]
    with pytest.raises(lineal.DataError) as error:
        app._run(command)
    app._run([*command, *offer(error, case)[1]])
    assert json.loads(capsys.readouterr().out)["coef"] == pytest.approx(model.coef.to_dict())


def test_every_read_option_has_a_case_and_a_flag():
    options = {field.name for field in dataclasses.fields(ReadOptions)}
    assert {case.option for case in CASES.values()} == options - NEVER_ADVISED
    assert {field.name for field in dataclasses.fields(Reading)} == options


def test_every_option_that_the_source_offers_is_followed_here():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(lineal.__file__).parent.rglob("*.py"))
    offered = set(re.findall(r"""as_written\(["'](\w+)""", source))
    assert offered <= {"unseen", *(case.option for case in CASES.values())}


def test_advice_on_an_unseen_level_predicts_the_other_rows(save, capsys, tmp_path):
    model, new = lineal.fit("y ~ g", {"y": [1, 2, 4], "g": ["a", "b", "b"]}), save("g\nb\nc\n")
    with pytest.raises(lineal.DataError) as error:
        model.predict(new)
    keywords, flags = offer(error, Case("", "unseen"))
    assert model.predict(new, **keywords) == pytest.approx([3, np.nan], nan_ok=True)
    model.save(saved := tmp_path / "m.json")
    app._run(["predict", str(saved), str(new), *flags])
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).prediction.isna().tolist() == [False, True]


def test_a_mark_that_is_named_is_obeyed(save):
    path = save("y;x\n1672;836\n2334;1.167\n1800;900\n")
    assert lineal.fit("y ~ x", path, decimal=",").coef["x"] == pytest.approx(2)
