"""What ends a command with exit status 1. Bad input, an InputError, ends it with 2."""


class Failed(Exception):
    """The controller refused, or could not do it."""


class Unreachable(Failed):
    """No active controller answers."""
