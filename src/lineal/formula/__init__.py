"""Text to terms; terms, levels and learned constants to column expressions."""

from lineal.formula.design import Cell, Design, TermSpan
from lineal.formula.expression import Node
from lineal.formula.factors import Level
from lineal.formula.learn import Basis
from lineal.formula.spec import ModelSpec, Operand, Slot, Variable

__all__ = ["Basis", "Cell", "Design", "Level", "ModelSpec", "Node", "Operand", "Slot", "TermSpan", "Variable"]
