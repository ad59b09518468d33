"""Text to terms; terms, levels and learned constants to column expressions."""

from lineal.formula.design import Cell, Design, TermSpan
from lineal.formula.expression import Node
from lineal.formula.parse import Level
from lineal.formula.recipe import Operand, Recipe, Slot, Variable

__all__ = ["Cell", "Design", "Level", "Node", "Operand", "Recipe", "Slot", "TermSpan", "Variable"]
