"""The base of every error that a user can mend."""


class AggawareError(Exception):
    """Its message says what is wrong and, where it can, what to do."""
