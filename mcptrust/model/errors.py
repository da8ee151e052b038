"""The one error that reaches users."""


class McptrustError(Exception):
    """The job could not be done (exit status 2). The text names the file, the line and the cause where it can."""

    def __init__(self, cause: str, path: str = "", line: int | None = None) -> None:
        self.cause = cause
        self.path = path
        self.line = line
        place = f"{path}:{line}" if path and line else path
        super().__init__(f"{place}: {cause}" if place else cause)
