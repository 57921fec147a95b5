"""The indexes in PDM's and Rye's tables. Without them a private package would be looked for on the public index."""

from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import TomlValue


def take_other_indexes(tool: TomlValue, lines: PipCollector) -> None:
    """Each tool has a name for its default index, and a source of that name replaces it."""
    for sources, default in ((tool["pdm"]["source"], "pypi"), (tool["rye"]["sources"], "default")):
        for source in (source for source in sources.elements() if source["url"]):
            lines.searched.append(url := source["url"].text())
            if source["type"].text("index") != "index":
                lines.flat.add(url)
            elif source["name"].text("") == default:
                lines.declared.replacing_index = url
