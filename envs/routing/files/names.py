"""Routers' names, as files spell them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from marl_zoo.envs.errors import UserError, unknown


def clean(name: object) -> str:
    """One spelling for names that look the same: composed accents and single, inner spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


class RouterNames:
    """Finds a topology's routers, in any letter case that is unambiguous."""

    def __init__(self, routers: Sequence[str]) -> None:
        self.routers = routers
        alike = Counter(router.casefold() for router in routers)
        self._known = {name.casefold(): name for name in routers if alike[name.casefold()] == 1}
        self._known |= {name: name for name in routers}

    def find(self, spelling: str, where: str) -> str:
        name = clean(spelling)
        if router := self._known.get(name) or self._known.get(name.casefold()):
            return router
        raise UserError(f"{where}: {unknown('router', name, self.routers)}"[:500])
