"""The one exception that Clausewright raises on purpose."""


class ClausewrightError(ValueError):
    """A problem that the user can put right. Its message is one line: the value, the rule and the fix."""


def require(condition: object, message: str) -> None:
    """Raises `ClausewrightError` with `message` unless `condition` holds."""
    if not condition:
        raise ClausewrightError(message)
