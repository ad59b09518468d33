"""The operands of terms: a column or an expression, and the calls that make levels or several columns of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lineal.errors import quote
from lineal.formula.arithmetic import CODINGS, SYNONYMS, TERMS, ExpressionParser
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import Node, column
from lineal.limits import MAX_DEGREE, MAX_KNOTS

Level: TypeAlias = bool | int | float | str


@dataclass(frozen=True)
class Factor:
    """One operand of a term."""

    name: str
    node: Node = field(compare=False)
    call: str = field(default="", compare=False)
    """One of `TERMS`, or nothing for a column or an expression."""
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The call's other arguments, by their names in R."""

    @property
    def categorical(self) -> bool:
        """Whether it has levels, whatever its column holds."""
        return self.call in ("C", "cut")


def bare(name: str) -> Factor:
    """A column as a factor."""
    return Factor(name, column(name))


class FactorParser(ExpressionParser):
    """Reads one factor at a time."""

    def factor(self) -> Factor:
        """Take a factor."""
        start = self.peek()
        if self._sees_call(*TERMS, *SYNONYMS):
            call = self.take().text
            self.take()
            with self.nested():
                found = self._categorical(call) if call in ("C", *SYNONYMS) else self._transform(call)
            self.expect(")")
        else:
            node = self.atom()
            found = Factor(node.name if node.op == "column" else str(node), node)
        if not found.node.variables():
            raise self.error(f"{quote(found.name)} uses no column.", start)
        return found

    def sees_indicators(self) -> bool:
        """Whether fixest's `i()` comes next."""
        return self._sees_call("i")

    def indicators(self) -> tuple[Factor, ...]:
        """Take `i(f, x, ref=level)`, which is `C(f, ref=level):x` with no column for that level in any model."""
        self.take(), self.take()
        node, others, options = self.expression(), list[Factor](), dict[str, Any]()
        while not options and self.accept(","):
            start, keyword = self.peek(), self._keyword()
            if keyword == "ref" or (not keyword and (self.peek().kind in ("number", "string") or self.sees("-"))):
                held = self._levels()
                options = {"ref": held[0], "held": held}
            elif keyword in ("", "var") and not others:
                with self.nested():
                    others.append(self.factor())
            else:
                raise self.error("Write `i(f)`, `i(f, ref=level)` or `i(f, x, ref=level)`.", start)
        if not self.accept(")") or not node.variables():
            raise self.error("Write `i(f)`, `i(f, ref=level)` or `i(f, x, ref=level)`.")
        shown = f", ref={_written(list(options['held']))}" if options else ""
        return Factor(f"i({node}{shown})", node, "C", options), *others

    def _levels(self) -> tuple[Level, ...]:
        """One, or several as `c(-1, -1000)`."""
        if not self._sees_call("c"):
            return (self._level(),)
        self.take(), self.take()
        found = [self._level()]
        while self.accept(","):
            found.append(self._level())
        self.expect(")")
        return tuple(dict.fromkeys(found))

    def _sees_call(self, *names: str) -> bool:
        return self.peek().kind == "name" and self.peek().text in names and self.sees("(", ahead=1)

    def _keyword(self) -> str:
        """The name of a keyword argument, if one comes next."""
        if self.peek().kind != "name" or not self.sees("=", ahead=1):
            return ""
        return (self.take(), self.take())[0].text

    def _categorical(self, call: str) -> Factor:
        if self._sees_call("C", "cut", *SYNONYMS):
            inner = self.factor()
        else:
            node = self.expression()
            inner = Factor(str(node), node)
        options = dict(inner.options)
        if self.accept(","):
            options |= self._coding(call)
        elif inner.call:
            return inner
        if "ref" in options and "sum" in options:
            raise self.error("Sum coding has no reference level. Choose one or the other.")
        shown = ", Sum" if "sum" in options else f", ref={_quoted(options['ref'])}" if "ref" in options else ""
        subject = inner.name if inner.call == "cut" else inner.node
        return replace(inner, name=f"C({subject}{shown})", call=inner.call or "C", options=options)

    def _coding(self, call: str) -> dict[str, Any]:
        keyword = self._keyword()
        if call not in ("C", "relevel") or keyword not in ("", "ref"):
            raise self.error("The options of `C()` are `C(g, ref='b')` for the reference level, and `C(g, Sum)`.")
        if keyword or call == "relevel":
            return {"ref": self._level(by_position=call == "relevel")}
        if (coding := CODINGS.get(self.peek().text)) is None:
            raise self.error("The options of `C()` are `C(g, ref='b')` for the reference level, and `C(g, Sum)`.")
        self.take()
        options: dict[str, Any] = {"sum": True} if coding == "sum" else {}
        if self.accept("(") and not self.accept(")"):
            if coding == "sum" or self._keyword() not in ("", "reference", "base"):
                raise self.error("Only the reference level of treatment coding can be chosen.")
            options["ref"] = self._level()
            self.expect(")")
        return options

    def _level(self, by_position: bool = False) -> Level:
        if self.peek().kind == "string":
            return self.take().text[1:-1]
        if by_position:
            raise self.error("Put the level between quotes: to R, a number here is a position among the levels.")
        if self.peek().kind == "name":
            return self._truth()
        return -self.number() if self.accept("-") else self.number()

    def _transform(self, call: str) -> Factor:
        node, signature = self.expression(), self._signature(call)
        options: dict[str, Any] = {}
        shown, named = [str(node)], False
        while self.accept(","):
            start, keyword = self.peek(), self._keyword()
            named |= bool(keyword)
            name = keyword or ("" if named or options or not signature else next(iter(signature)))
            if name not in signature or name in options:
                choices = ", ".join(f"`{option}=`" for option in signature) or "nothing more"
                raise self.error(f"After its column, `{call}()` takes {choices}.", start)
            options[name] = signature[name]()
            shown.append(f"{keyword}{'=' * named}{_written(options[name])}")
        if (required := {"poly": "degree", "cut": "breaks"}.get(call)) and required not in options:
            raise self.error(f"`{call}()` needs its `{required}`.")
        if "df" in options and "knots" in options:
            raise self.error("Give `df` or `knots`, but not both.")
        return Factor(f"{call}({', '.join(shown)})", node, call, options)

    def _signature(self, call: str) -> dict[str, Callable[[], Any]]:
        """How to read each option. The first may come without its name."""
        degree = {"degree": lambda: self._whole("degree", MAX_DEGREE)}
        knots = {"df": lambda: self._whole("`df`", MAX_KNOTS), "knots": self._numbers, "Boundary.knots": self._numbers}
        closed = {"right": self._truth, "include.lowest": self._truth}
        signatures: dict[str, dict[str, Callable[[], Any]]] = {
            "poly": {**degree, "raw": self._truth},
            "bs": {**knots, **degree, "intercept": self._truth},
            "ns": {**knots, "intercept": self._truth},
            "cut": {"breaks": self._numbers, "labels": self._texts, **closed},
        }
        return signatures.get(call, {})

    def _whole(self, what: str, most: int) -> int:
        token, value = self.peek(), self.number()
        if not isinstance(value, int) or not 1 <= value <= most:
            raise self.error(f"The {what} must be a whole number from 1 to {most}.", token)
        return value

    def _truth(self) -> bool:
        if self.peek().text not in ("T", "F") and self.peek().text.lower() not in ("true", "false"):
            raise self.error("Write `TRUE` or `FALSE` here, or put text between quotes.")
        return self.take().text[0] in "Tt"

    def _numbers(self) -> list[float]:
        start, nodes = self.peek(), self.values()
        plain = all(part.op in ("number", "neg", "+", "-", "*", "/", "**") for node in nodes for part in node.walk())
        numbers = [float(evaluate(node, {})) for node in nodes] if plain else []
        if not 0 < len(numbers) <= MAX_KNOTS or any(number != number for number in numbers):
            raise self.error(f"Give up to {MAX_KNOTS} numbers here, as in `c(10, 20)`.", start)
        return numbers

    def _texts(self) -> list[str]:
        start, nodes = self.peek(), self.values()
        if any(node.op != "text" for node in nodes):
            raise self.error("Put each label between quotes, as in `c('low', 'high')`.", start)
        return [node.name for node in nodes]


def _written(value: object) -> str:
    """An option as a coefficient's name shows it."""
    if isinstance(value, list):
        return _written(value[0]) if len(value) == 1 else f"c({', '.join(map(_written, value))})"
    return repr(value).removesuffix(".0").replace("inf", "Inf") if isinstance(value, float) else _quoted(value)


def _quoted(value: object) -> str:
    """As a formula would have it, which knows no escapes."""
    return str(Node("text", name=value)) if isinstance(value, str) else repr(value)
