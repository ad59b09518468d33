"""Terms, numbers and notes as a reader who does not program would write them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cached_property

from lineal.errors import LinealError, printable, quote
from lineal.formula import Design, Node, Operand
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.expression import DATE_PARTS
from lineal.formula.factors import FactorParser

_OPERATORS = {
    "|": ("or", 1),
    "&": ("and", 2),
    **{op: (word, 3) for op, word in {">": ">", ">=": "≥", "<": "<", "<=": "≤", "==": "is", "!=": "is not"}.items()},
    "+": ("+", 4),
    "-": ("\N{MINUS SIGN}", 4),
    "*": ("\N{MULTIPLICATION SIGN}", 5),
    "/": ("/", 5),
}
_PHRASES = {
    "log": "log {}",
    "log2": "log₂ {}",
    "log10": "log₁₀ {}",
    "log1p": "log (1 + {})",
    "exp": "e to the {}",
    "sqrt": "√{}",
    "abs": "|{}|",
    "sin": "sine of {}",
    "cos": "cosine of {}",
    "asinh": "inverse hyperbolic sine of {}",
    "neg": "\N{MINUS SIGN}{}",
    "!": "not {}",
    "is.na": "{} is missing",
    "center": "centred {}",
    "scale": "standardised {}",
    **{part: part + " of {}" for part in DATE_PARTS},
}
_CALLS = {"poly": "{} (polynomial)", "bs": "{} (curve)", "ns": "{} (curve)", "cut": "{} band"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_TIMES = " \N{MULTIPLICATION SIGN} "
_QUOTED = re.compile(r"`[^`]*`")
_SENTENCE = re.compile(r"(?:`[^`]*`|.)+?(?:\.(?= [A-Z])|$)")
_ADVICE = re.compile(r"(Try|Refit|Drop|Group|See|Use|To list)\b")


def spoken(node: Node, within: int = 0) -> str:
    """An expression in words and school mathematics. `within` is how tightly its surroundings bind.

    >>> spoken(ConditionParser("I(age**2) >= 4 & town in ('a', 'b')").expression())
    'age² ≥ 4 and (town is a or b)'
    """
    op, args = node.op, node.args
    if not args:
        return node.name or f"{node.value:.12g}"
    if op == "I":
        return spoken(args[0], within)
    if op in _OPERATORS:
        word, binding = _OPERATORS[op]
        text = f"{spoken(args[0], binding)} {word} {spoken(args[1], binding + (op in '-/'))}"
    elif op == "in":
        text, binding = f"{spoken(args[0], 3)} is {' or '.join(map(spoken, args[1:]))}", 1
    elif op == "**":
        base, power, binding = spoken(args[0], 8), str(args[1]), 7
        whole = re.fullmatch("-?[0-9]+", power)
        text = base + (power.translate(_RAISED) if whole else f" to the power {spoken(args[1], 8)}")
    elif op in ("pmin", "pmax"):
        text, binding = f"{'larger' if op == 'pmax' else 'smaller'} of {' and '.join(map(spoken, args))}", 0
    else:
        text, binding = _PHRASES[op].format(spoken(args[0], 8)) + "".join(f" to base {spoken(a)}" for a in args[1:]), 4
    return f"({text})" if binding < within else text


def amount(value: float, digits: int = 3) -> str:
    """A number in a sentence: a few significant digits, with thousands separated.

    >>> amount(15724.2), amount(-0.012345), amount(2.0)
    ('15,700', '-0.0123', '2')
    """
    if not math.isfinite(value):
        return "-"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:,.15g}" if 1e-4 <= abs(rounded) < 1e15 else f"{rounded:g}"


def enumeration(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def level_name(level: object) -> str:
    """A level, with a truth value or an interval of `cut` in words.

    >>> level_name(True), level_name("(10,30]"), level_name("[30, Inf)")
    ('yes', 'over 10, up to 30', '30 or more')
    """
    if isinstance(level, bool):
        return "yes" if level else "no"
    if not (found := re.fullmatch(r"([(\[])(-Inf|[-+.e0-9]+), ?(Inf|[-+.e0-9]+)([)\]])", str(level))):
        return str(level)
    low, high = (amount(float(end), 12) for end in found.group(2, 3))
    start = f"over {low}" if found[1] == "(" else f"{low} or more" if high == "-" else f"from {low}"
    end = f"{'up to' if found[4] == ']' else 'under'} {high}"
    return ", ".join([start] * (low != "-") + [end] * (high != "-"))


def _term(text: str) -> str:
    """A term as a formula has it, in words. Other text is left as it is."""
    try:
        factors = [(parser := FactorParser(text)).factor()]
        while parser.accept(":"):
            factors.append(parser.factor())
    except LinealError:
        return text
    plain = _TIMES.join(_CALLS.get(one.call, "{}").format(spoken(one.node)) for one in factors)
    return plain if parser.peek().kind == "end" else text


class Wording:
    """Plain names for the parts of one model."""

    def __init__(self, design: Design) -> None:
        self._design, self._spec = design, design.by_name
        self.response = self.operand(self._spec.response)

    def expression(self, text: str) -> str:
        """A column's name as it is, or arithmetic or a condition in words."""
        names = list(self._spec.variable)
        return text if text in names else spoken(ConditionParser(text).condition(names))

    def operand(self, operand: Operand) -> str:
        """`age²` for `I(age ** 2)`."""
        return operand.name if operand.name in operand.variables else _term(operand.name)

    @cached_property
    def names(self) -> dict[str, str]:
        """The plain name of each operand, term and column."""
        if self._design.spec is None:
            return {}
        spec, parts = self._spec, dict[str, str]()
        own = [self.operand(one) for one in spec.operands]
        for operand, name in zip(spec.operands, own, strict=True):
            columns = operand.basis.names if operand.basis else ()
            parts |= {one: f"{name}, part {k}" if columns[1:] else name for k, one in enumerate(columns, 1)}
        names, slots = {one.name: name for one, name in zip(spec.operands, own, strict=True)}, list(spec.slots)
        for span, term in zip(self._design.terms, spec.terms, strict=True):
            names[span.name] = _TIMES.join(own[f] for f in term)
        for name, _, (slot, levels) in self._design.columns:
            cells = (f"{own[f]}: {level_name(one)}" for f, one in zip(slots[slot].operands, levels, strict=True))
            names[name] = _TIMES.join([*(parts[one] for one in slots[slot].names), *cells])
        return names

    def name(self, name: str) -> str:
        """That of an operand, a term or a column. Other text is left as it is."""
        return self.names.get(name, name)

    def row(self, name: str) -> str:
        """That of a row in a table, which may stand for the rest of a long term."""
        folded = re.fullmatch(r"(\.\.\. [0-9,]+ more of )(.*)", name)
        return folded[1] + self.name(folded[2]) if folded else self.name(name)

    @cached_property
    def _quoted(self) -> dict[str, str]:
        names, operands = dict(self.names), zip(self._spec.operands, self._design.levels, strict=False)
        for operand, levels in operands:
            ends = levels[:1] + levels[-1:]
            names |= {f"{operand.name} = {one}": f"{self.name(operand.name)}: {level_name(one)}" for one in ends}
        return {quote(name): plain for name, plain in names.items()}

    def note(self, text: str) -> str:
        """A note's or a finding's first sentence, and those that follow as far as they give no advice on code."""
        if where := self._spec.where:
            text = text.replace(f"where {printable(where)} are", f"where {self.expression(where)} are")
        first, *rest = map(str.strip, _SENTENCE.findall(re.sub(r", to within `\w+`", "", text)))
        rest = [re.sub(r";[^;]*`.*", ".", one) for one in rest if not _ADVICE.match(one)]
        return self.named(" ".join([first, *(one for one in rest if "`" not in one)]))

    def named(self, text: str) -> str:
        """The text with plain names for those that it quotes."""
        return _QUOTED.sub(lambda found: f"“{self._quoted.get(found[0]) or _term(found[0][1:-1])}”", text)

    @property
    def offset(self) -> str | None:
        """What is added to every prediction."""
        return None if self._spec.offset is None else self.expression(self._spec.offset.name.replace("offset(", "("))
