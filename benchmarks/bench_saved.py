"""Files as they are saved, beside pandas and statsmodels. Answers are the slope of x0 and its error."""

import zipfile

import pandas as pd
import pyreadstat

from benchmarks.bench_command import FOLDER
from benchmarks.bench_formulas import ours, statsmodels
from benchmarks.data import frame
from benchmarks.harness import Race, job

TEXT, USED = "y ~ x0 + x1 + x2", ["y", "x0", "x1", "x2"]


def write_zip(data, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.csv", data.to_csv(index=False))


def write_amounts(data, path):
    data.assign(y=(1000 * data.y).map("${:,.2f}".format)).to_csv(path, index=False)


def read_amounts(path):
    data = pd.read_csv(path, usecols=USED)
    return data.assign(y=data.y.str.replace("[$,]", "", regex=True).astype(float))


FORMS = {
    "zip": (write_zip, lambda path: pd.read_csv(path, usecols=USED)),
    "csv": (write_amounts, read_amounts),
    "dta": (pyreadstat.write_dta, lambda path: pd.read_stata(path, columns=USED)),
    "sav": (pyreadstat.write_sav, lambda path: pd.read_spss(path, usecols=USED)),
}


@job("saved: a zipped CSV file, 500k rows", form="zip")
@job("saved: amounts in dollars, 500k rows", form="csv")
@job("saved: a Stata file, 500k rows", target=1, form="dta")
@job("saved: an SPSS file, 500k rows", target=1, form="sav")
def saved(form):
    (write, read), path = FORMS[form], FOLDER / f"saved.{form}"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        write(frame(500_000, 8, [8]), path)
    return Race(lambda: ours(TEXT, path), {"pandas and statsmodels": lambda: statsmodels(TEXT, read(path))()})
