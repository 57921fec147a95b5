"""The real calls of `envkiln test`."""

import re

import pytest

from envkiln.base.errors import InputError
from envkiln.judge.testing.call_table import calls_beside, calls_that_apply

CALLS = """\
six:
  does: runs from a file in an empty folder
  env: {GREETING: hello}
  script: |
    import inspect, multiprocessing, os, six
    def double(x):
        return 2 * x
    if __name__ == "__main__":
        assert not os.listdir() and os.getuid() == 12345 and os.environ["GREETING"] == "hello"
        open("written", "w").close()
        assert "2 * x" in inspect.getsource(double)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.map(double, [2]) == [4]
data: {when: six, does: wants data, script: "print('it must be downloaded'); raise SystemExit(77)"}
driver: {when: six, does: wants a GPU, script: "import ctypes; ctypes.CDLL('libcuda.so.1')"}
warned: {when: six, does: fails, script: "print('could not load libcuda.so.1'); raise ValueError('wrong')"}
"""


def test_calls_pass_fail_or_are_not_checked(like_tiny):
    like_tiny.write("calls.yaml", CALLS)
    like_tiny.envkiln("build")
    results = {one["name"].split()[0]: one for one in like_tiny.json("test", status=1) if one["group"] == "call"}
    statuses = {name: one["status"] for name, one in results.items()}
    assert statuses == {"six": "passed", "data": "not checked", "driver": "not checked", "warned": "failed"}
    assert results["data"]["message"] == "it must be downloaded"
    assert "ValueError: wrong" in results["warned"]["message"]


def test_a_call_needs_one_package_that_is_tried_and_all_its_companions(workspace):
    workspace.write(
        "calls.yaml",
        "Own_Lib: {does: a, script: a}\n"
        "either: {when: [other, own-lib>=2], does: a, script: a}\n"
        "paired: {when: own-lib, with: [aide<2, second], does: a, script: a}\n"
        "aide: {does: a, script: a}\n"
        "numpy:\n",
    )
    calls = calls_beside(workspace.matrix)
    assert [*calls_that_apply({"own.lib": "1", "aide": "1", "numpy": "2"}, None, calls)] == ["Own_Lib", "aide"]
    versions = {"own-lib": "2", "aide": "1", "second": "1"}
    assert [*calls_that_apply(versions, ["own-lib"], calls)] == ["Own_Lib", "either", "paired"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("a: import a", "takes a mapping"),
        ("a: {does: x}", "'script' is missing"),
        ("a: {does: x, script: x, whith: b}", "unknown key 'whith'"),
        ("a: {does: x, script: x, with: 'b >> 1'}", "not a requirement"),
        ("my own call: {does: x, script: x}", "not a package's name"),
        pytest.param(f"a: {{does: x, script: {'x' * 200_000}}}", "is over 100,000 bytes", id="long"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line(workspace, entry, cause):
    workspace.write("calls.yaml", f"\n{entry}")
    with pytest.raises(InputError, match=cause) as refusal:
        calls_beside(workspace.matrix)
    assert refusal.value.origin.line == 2


def test_a_waived_failure_is_shown_as_such_until_its_waiver_expires(like_tiny):
    like_tiny.write("calls.yaml", "six: {does: fails, script: 'import yaml'}")
    like_tiny.envkiln("build")
    failed = like_tiny.envkiln("test", status=1)
    assert 'fix: yaml is missing: add `pip: ["pyyaml"]`' in failed.stdout
    waivers = failed.stderr.splitlines()[-1].strip().replace("WHY", "we never call it")
    like_tiny.write("audit.yaml", waivers)
    results = {one["name"]: one for one in like_tiny.json("test", "--junit", "results.xml")}
    assert results["six fails"]["status"] == "waived"
    assert "we never call it" in results["six fails"]["message"].splitlines()[0]
    assert '<skipped message="waived until' in (like_tiny.path / "results.xml").read_text()
    like_tiny.write("audit.yaml", re.sub(r"expires: \d+", "expires: 2020", waivers))
    refusal = like_tiny.envkiln("export", "tiny", "--format", "oci-archive", "--to", "image.tar", status=1)
    assert "failed-test at call: six fails" in refusal.stderr
