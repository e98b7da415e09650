"""The error that users can act on."""


class InputError(ValueError):
    """Bad input. The message names the cause and the place; commands exit with status 2."""
