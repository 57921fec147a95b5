import html
import re
import subprocess

import pytest

from support.workspace import Workspace


@pytest.mark.slow
def test_the_page_names_what_publish_pushed(like_tiny, registry, crane):
    digest = like_tiny.json("build")[0]["digest"]
    like_tiny.envkiln("publish", "--to", registry.address)
    like_tiny.envkiln("report")
    page = (like_tiny.path / "build" / "report.html").read_text()
    reference = html.unescape(re.search(r"<pre>docker pull (.*)</pre>", page)[1])
    assert subprocess.check_output([crane, "digest", reference], text=True).strip() == digest
    assert like_tiny.json("diff", "build/release.json")["cells"] == []


@pytest.mark.slow
def test_a_cell_on_a_base_image(tiny, tmp_path):
    derived, base = Workspace(tmp_path, tiny.cache), f"oci:{tiny.layout}:tiny:py3.12-cpu"
    derived.write("matrix.yaml", f"environments: {{derived: {{python: 3.12, base_python: true, base: '{base}'}}}}")
    derived.envkiln("build")
    assert derived.json("report")["cells"][0]["state"] == "built, and not published"
    assert re.search(r"<td>six</td><td>[\d.]+</td><td>base</td>", (tmp_path / "build" / "report.html").read_text())
    assert derived.json("diff", derived.matrix)["cells"] == []
