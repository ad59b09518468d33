"""The `lineal` command: arguments in, results out, no statistics."""

from lineal.cli.app import main

__all__ = ["main"]
