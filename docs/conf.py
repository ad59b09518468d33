"""Sphinx's settings. `sphinx-build --fail-on-warning docs site` builds the manual."""

import sys
from pathlib import Path

import lineal

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project, release = "lineal", lineal.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "cyclopts.ext.sphinx",
    "reference",
]
myst_heading_anchors = 4
smartquotes = False  # They would turn the hyphens of `--where` into a dash, and X'X into a quotation.
highlight_language = "text"

default_role = "name"
autodoc_default_options = {"members": True, "inherited-members": True, "undoc-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"lineal {release}"
html_static_path = ["_site/style.css"]
html_css_files = ["style.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False
