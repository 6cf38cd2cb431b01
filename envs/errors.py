"""The error for problems that the user can fix."""

import difflib
import importlib.util
from collections.abc import Iterable


class UserError(ValueError):
    """Names a cause and its fix in a line or two. Commands print it without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest ones that do."""
    choices = sorted(known)
    if close := difflib.get_close_matches(str(name).lower(), choices, n=3):
        advice = f"Did you mean {' or '.join(close)}?"
    elif choices:
        advice = f"Choose from: {', '.join(choices)}."
    else:
        advice = "There are none."
    return UserError(f"Unknown {kind} {name!r}. {advice}")


def require_extra(module: str, extra: str) -> None:
    """Refuse to go on without an optional dependency."""
    if importlib.util.find_spec(module) is None:
        raise UserError(
            f'This needs {module}. In a clone of marl_zoo, run: pip install ".[{extra}]"'
        )
