"""Routers' names, as files spell them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from marl_zoo.envs.errors import UserError, unknown


def clean(name: object) -> str:
    """One spelling for names that look the same: composed accents and single, inner spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def likeness(name: str) -> str:
    """The same for names that differ only in letter case, letter width or a final stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;")


class RouterNames:
    """Finds a topology's routers, in any letter case that is unambiguous."""

    def __init__(self, routers: Sequence[str]) -> None:
        self.routers = routers
        alike = Counter(likeness(router) for router in routers)
        self._known = {likeness(name): name for name in routers if alike[likeness(name)] == 1}
        self._exact = set(routers)

    def find(self, spelling: str, where: str) -> str:
        if spelling in self._exact:
            return spelling
        name = clean(spelling)
        if router := name if name in self._exact else self._known.get(likeness(name)):
            return router
        raise UserError(f"{where}: {unknown('router', name, self.routers)}"[:500])
