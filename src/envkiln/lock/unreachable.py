"""Points a network error at the line of the matrix that gave the URL. The downloading code knows only the URL."""

from collections.abc import Iterator
from contextlib import contextmanager

from envkiln.base.addresses import is_address
from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import without_credentials
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text


@contextmanager
def naming_the_line(cell: Cell) -> Iterator[None]:
    try:
        yield
    except EnvkilnError as error:
        spec = cell.spec
        packages = {direct.place: direct.label for direct in spec.pip.direct}
        places = (*packages, *spec.pip.find_links, *spec.indexes, *spec.channels)
        named = (place for place in places if isinstance(place, Text) and is_address(place))
        found = [place for place in named if without_credentials(place).rstrip("/") in f"{error.cause} {error.hint}"]
        if found and not error.origin:
            error.origin = (place := max(found, key=len)).origin
            if place in packages and place.origin.file in spec.user_files:
                error.hint += f"; or leave it out with `without: [{packages[place]}]`"
        raise
