"""The ways in which a call can end without an answer."""


class InvalidInput(ValueError):
    """An argument has no exact meaning. The message names the place, the cause and the remedy."""


class InvalidRow(InvalidInput):
    """One row of an array is at fault. File readers use the fields to name its line instead."""

    def __init__(self, argument: str, row: int | tuple[int, ...], cause: str) -> None:
        super().__init__(argument, row, cause)
        self.argument, self.row, self.cause = argument, row, cause

    def __str__(self) -> str:
        return f"{self.argument}, row {self.row}: {self.cause}"


class InputChanged(InvalidInput):
    """An answer needs a second look at an input that has been modified since the call."""


class Undecided(ArithmeticError):
    """A stated work limit ran out before the answer was proven."""
