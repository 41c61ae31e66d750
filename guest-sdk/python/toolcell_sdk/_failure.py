"""How a tool fails."""


class Failure(Exception):
    """Ends the call with a message for the model, and no traceback.

    Args:
        message: What went wrong and how to put it right.
        kind: A short name of the tool's own choosing, such as `not_found`.
        retryable: Whether the same call may succeed later.
    """

    def __init__(self, message: str, *, kind: str | None = None, retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.retryable = retryable


class DefinitionError(Exception):
    """A tool or a component is written in a way that cannot be built."""
