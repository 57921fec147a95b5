"""Reads the indexes in PDM's and Rye's tables. Without them, a private package would be looked up on public PyPI."""

from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import TomlValue


def take_other_indexes(tool: TomlValue, lines: PipCollector) -> None:
    """Add the package indexes under `tool.pdm.source` and `tool.rye.sources` to `lines`.

    An index named `pypi` (PDM) or `default` (Rye) replaces the default index.
    """
    for sources, default in ((tool["pdm"]["source"], "pypi"), (tool["rye"]["sources"], "default")):
        for source in (source for source in sources.elements() if source["url"]):
            lines.searched.append(url := source["url"].text())
            if source["type"].text("index") != "index":
                lines.flat.add(url)
            elif source["name"].text("") == default:
                lines.declared.replacing_index = url
