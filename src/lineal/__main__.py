"""`python -m lineal` runs the command."""

from lineal.cli import main

if __name__ == "__main__":
    main()
