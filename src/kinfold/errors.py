"""The two ways in which a call can fail. Each message is complete: where, what, and the way out."""


class KinfoldError(Exception):
    """A failure that is explained to the user without a traceback."""


class InputError(KinfoldError):
    """A model, table or option cannot be used as given (exit status 2)."""


class AnalysisError(KinfoldError):
    """The input was understood, but the analysis could not be carried out (exit status 1)."""
