import json
import subprocess
import zlib

from envkiln.base.archives.entry import Span, file
from envkiln.image.merged_tree import MergedTree
from envkiln.judge.audit.evidence.scan import scan_entry
from envkiln.judge.scan.contents.components import components_in


def found_in(tree):
    layer = {f"/{path}": scan_entry(f"/{path}", entry, entry.chunks()) for path, entry in tree.items()}
    return {component[:3] for component in components_in(MergedTree([layer])) if component.kind != "os"}


def test_the_modules_of_a_real_go_program_are_found(crane):
    found = found_in({"bin/crane": file(Span(crane, crane.stat().st_size), executable=True)})
    assert {name for _, name, _ in found} >= {"stdlib", "github.com/spf13/cobra"}


def test_the_crates_that_a_library_holds_are_found(tmp_path):
    crates = [{"name": "ring", "version": "0.17.14"}, {"name": "cc", "version": "1.0.0", "kind": "build"}]
    (tmp_path / "record").write_bytes(zlib.compress(json.dumps({"packages": crates}).encode()))
    (tmp_path / "lib.s").write_text('.section .dep-v0\n.incbin "record"\n')
    subprocess.run(["gcc", "-shared", "-nostdlib", "-o", "lib.so", "lib.s"], cwd=tmp_path, check=True)
    data = (tmp_path / "lib.so").read_bytes()
    assert found_in({"lib/a.so": file(data), "lib/cut.so": file(data[:200])}) == {("cargo", "ring", "0.17.14")}


def test_only_a_whole_npm_manifest_counts():
    texts = [b'{"name": "@a/b", "version": "1"}', b'{"name": "no-version"}', b"[]", b"{", b"\xff"]
    assert found_in({f"{n}/package.json": file(text) for n, text in enumerate(texts)}) == {("npm", "@a/b", "1")}
