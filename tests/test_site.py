"""The reference leaves out no public name. `.ci/run` builds it, which checks that each has a docstring."""

import pkgutil
import re

import lineal
import lineal.sklearn
from lineal.inference.tests import Record
from lineal.results.base import Result
from support import ROOT

PAGES = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs" / "reference").glob("*.rst"))
LISTED = set(re.findall(r"^\.\. auto(?:function|class|exception):: (\S+)$", PAGES, re.MULTILINE))


def descendants(base):
    return {found for child in base.__subclasses__() for found in (child, *descendants(child))}


def test_reference_has_every_public_name():
    public = {f"{module.__name__}.{name}" for module in (lineal, lineal.sklearn) for name in module.__all__}
    assert public - LISTED == set()


def test_reference_has_every_kind_of_result():
    for module in pkgutil.iter_modules(lineal.results.__path__, "lineal.results."):
        pkgutil.resolve_name(module.name)
    kinds = {kind for kind in descendants(Result) | descendants(Record) if kind.__module__.startswith("lineal.")}
    missing = {kind.__name__ for kind in kinds - set(map(pkgutil.resolve_name, LISTED))}
    assert missing == {"Effects", "EffectsModel"}  # Users get the table of the one, and subclasses of the other.
