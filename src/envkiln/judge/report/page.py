"""Renders page.html. Every value is escaped, and the page's Content-Security-Policy allows only its own script."""

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from envkiln.base.formatting import size_text
from envkiln.judge.report.gather import Report

_HERE = Path(__file__).parent


def page_text(report: Report) -> str:
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters["size"] = size_text
    template = templates.from_string((_HERE / "page.html").read_text("utf-8"))
    return template.render(report=report, style=_inlined("page.css"), script=_inlined("page.js"))


def _inlined(name: str) -> dict[str, str]:
    text = (_HERE / name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": f"sha256-{digest}"}
