"""The error of a lab that could not do what it was asked."""


class LabError(RuntimeError):
    """A command in the lab failed, or a condition never came true. Commands exit with status 1."""
