import json
import shlex
import shutil
from html.parser import HTMLParser

import pytest

from envkiln.model.lock_file import write_lock
from envkiln.model.release import Release, ReleasedImage, write_release

MARKUP = "<img src=x onerror=document.title='hit'>"
TITLE = "</title></script><script>document.title='hit'</script> & {{ 7 * 7 }}"
KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("RSA PRIVATE KEY", "A" * 64)
REPOSITORY = "registry.example/it's/tiny"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def reported(tiny, tmp_path_factory):
    """Two built cells, of which one is published and one has a finding; and one that is not even locked."""
    workspace = tiny.copy_to(tmp_path_factory.mktemp("reported"))
    plain = {"python": "3.12", "conda_cli": False, "pip": ["six"]}
    leaky = plain | {"files": {f"/etc/{MARKUP}": {"text": KEY}}}
    environments = {"tiny": plain, "leaky": leaky, "gpu": {"python": "3.12", "cuda": "13.0"}}
    workspace.write("matrix.yaml", json.dumps({"environments": environments}))
    workspace.write("fleet.yaml", "nodes: {v100: {gpu: V100, driver: 580}, cpu: {}}")
    lock = tiny.project.locks.read(tiny.project.cell("tiny")).model_copy(update={"cell": "leaky:py3.12-cpu"})
    write_lock(workspace.project.locks.path(workspace.project.cell("leaky")), lock)
    digest = workspace.json("build", "tiny", "leaky")[0]["digest"]
    addresses = {"references": (f"{REPOSITORY}@{digest}",), "tags": (f"{REPOSITORY}:py3.12-cpu",)}
    images = (
        ReleasedImage(cell="tiny:py3.12-cpu", platform="linux/amd64", digest=digest, **addresses),
        ReleasedImage(cell="leaky:py3.12-cpu", platform="linux/amd64", digest="sha256:old", references=("old",)),
    )
    write_release(workspace.path / "build" / "release.json", Release(images=images))
    return workspace, workspace.json("report", "--title", TITLE), digest


def test_the_page_tells_each_cell_s_state_and_keeps_text_as_text(reported):
    workspace, result, digest = reported
    assert [cell["state"] for cell in result["cells"]] == ["published", "built, and not published", "not locked"]
    page = Page(workspace.path / result["written"])
    assert TITLE in page.text
    assert f"/etc/{MARKUP}" in page.text
    assert shlex.join(["docker", "pull", f"{REPOSITORY}@{digest}"]) in page.text
    assert "not checked: not locked" in page.text
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "link")] == ["script"]
    assert all(attributes["href"].startswith("#") for _, attributes in page.tags if "href" in attributes)


def test_an_image_of_an_earlier_spec_is_not_passed_off_as_current(tiny, like_tiny):
    like_tiny.write("matrix.yaml", tiny.matrix.read_text().replace("[six]", "[six, idna]"))
    done = like_tiny.envkiln("report", "--layout", tiny.layout)
    assert "does not match its spec and lock" in done.stderr
    text = Page(like_tiny.path / "build" / "report.html").text
    assert "No image is built yet" in text
    assert "Not checked: there is no fleet.yaml" in text


def test_it_overwrites_nothing_but_a_page(like_tiny):
    before = like_tiny.files()
    assert "ends in .html" in like_tiny.envkiln("report", "-o", like_tiny.matrix, status=2).stderr
    assert like_tiny.files() == before


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_the_page_in_a_browser(reported):
    from playwright.sync_api import sync_playwright

    workspace, result, _ = reported
    address, complaints, requests = (workspace.path / result["written"]).as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        verdicts = page.locator("#fleet summary").all_inner_texts()
        assert verdicts == ["runs"] * 4 + ["won't run"] * 2
        assert "needs sm 75" not in page.inner_text("#fleet")
        page.check("#reasons")
        assert "needs sm 75" in page.inner_text("#fleet")

        page.locator("rect").first.hover()
        assert page.locator("rect.same").count() == 2
        assert "in 2 of 2 images" in page.inner_text("#layer")

        names = page.locator("#packages tbody tr:visible td:first-child")
        assert names.count() > 100
        page.fill("#search", "SIX pypi")
        assert names.all_inner_texts() == ["six"]
        page.select_option("#cell", label="gpu:py3.12-cuda13.0")
        assert page.inner_text("#count").startswith("0 of ")

        assert MARKUP in page.inner_text("#findings")
        assert page.title() == TITLE
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert (complaints, requests) == ([], [address])
