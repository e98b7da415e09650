"""The error of a lab that could not do what it was asked."""


class LabError(RuntimeError):
    """A command in the lab failed, or a condition never came true. Commands exit with status 1."""


class UnfitMachine(LabError):
    """This machine, or this user, cannot run a lab at all."""
