"""A Sphinx extension that renders lineal's docstrings, which are plain text with code between backticks."""

import inspect
import re

from docutils import nodes
from sphinx import addnodes
from sphinx.ext.napoleon import GoogleDocstring
from sphinx.util import logging

from lineal.cli.app import command_line

app = command_line()
"""What the page of commands is generated from."""

_IMPLIED = {"Any", "None", "Self"}


def name_role(_role, source, text, _line, inliner, *_, **__):
    """Code. A name that starts with `lineal.` must be in the reference; that of a class is a link if it is."""
    code = nodes.literal(source, nodes.unescape(text, restore_backslashes=True))
    if not re.fullmatch(r"lineal(\.\w+)+|[A-Z][a-z]\w+(\.\w+)?", text):
        return [code], []
    is_full = text.startswith("lineal.")
    target = {"refdomain": "py", "reftype": "obj", "reftarget": text, "refdoc": inliner.document.settings.env.docname}
    search = {"refwarn": True} if is_full else {"refspecific": True}
    return [addnodes.pending_xref(source, code, **target, **search)], []


def check_docstring(_app, _what, name, _object, _options, lines):
    """Warn of `Args:` or an example that runs on from a paragraph, which Sphinx would set as prose."""
    paragraphs = [paragraph.strip() for paragraph in "\n".join(lines).split("\n\n")]
    if any(re.search(r"\n(Args:|>>>)", text) and not text.startswith(">>>") for text in paragraphs):
        logging.getLogger(__name__).warning("%s needs a blank line before `Args:` or `>>>`.", name)


def check_entries(_app, page):
    """Warn of an entry that has no text."""
    for entry in page.findall(addnodes.desc):
        if not entry[-1].next_node(nodes.paragraph):
            logging.getLogger(__name__).warning("%s has no docstring.", entry[0]["fullname"])


def escape_norms(_app, _what, _name, _object, _options, lines):
    """Outside code and examples, |b| is a norm, which reStructuredText would take for a substitution."""
    for k, line in enumerate(lines):
        if line.startswith(">>>"):
            break
        lines[k] = re.sub(r"(`[^`]*`)|\|", lambda found: found[1] or r"\|", line)


def list_arguments(_app, _what, _name, _object, _options, lines):
    """Napoleon, but not as an extension, which would take what precedes a colon in an attribute's text for its type."""
    lines[:] = [*GoogleDocstring(lines, what="function").lines(), ""]


def shorten_signature(_app, what, name, documented, _options, signature, _returns):
    """Show what a function returns, and no constructor for a class that users do not call."""
    if what in ("class", "exception"):
        return ("", None) if signature and not name.startswith(("lineal.sklearn.", "lineal.InverseTime")) else None
    if not inspect.isfunction(documented):
        return None
    returns = inspect.get_annotations(documented).get("return")
    if not isinstance(returns, str) or returns in _IMPLIED:
        return None
    return signature, returns.replace("Floats", "numpy.ndarray").replace("pl.", "polars.")


def is_foreign(_app, _what, _name, member, _skip, _options):
    """Leave out the methods that come from other libraries, which have their own manuals."""
    return (callable(member) and not str(getattr(member, "__module__", "")).startswith("lineal")) or None


def set_dashes(_app, page):
    """Sphinx puts two hyphens after a parameter's name, and counts on smart quotes to join them."""
    for text in list(page.findall(lambda node: isinstance(node, nodes.Text) and node == " -- ")):
        text.parent.replace(text, nodes.Text(" – "))


def setup(sphinx):
    sphinx.add_role("name", name_role)
    sphinx.connect("autodoc-process-docstring", check_docstring)
    sphinx.connect("autodoc-process-docstring", escape_norms)
    sphinx.connect("autodoc-process-docstring", list_arguments)
    sphinx.connect("doctree-read", check_entries)
    sphinx.connect("doctree-read", set_dashes)
    sphinx.connect("autodoc-process-signature", shorten_signature)
    sphinx.connect("autodoc-skip-member", is_foreign)
