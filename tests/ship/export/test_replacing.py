def test_an_export_replaces_an_earlier_export_and_no_other_file(made_up):
    made_up.envkiln("build")
    (mine := made_up.path / "results.tar").write_text("a week's work")
    words = ["export", "--format=oci-archive", "--to", mine]
    assert "results.tar is in the way" in made_up.envkiln(*words, status=2).stderr
    assert mine.read_text() == "a week's work"

    mine.unlink()
    made_up.envkiln(*words)
    first = mine.read_bytes()
    made_up.extend("env: {CHANGED: yes}")
    made_up.envkiln("build")
    made_up.envkiln(*words)
    assert mine.read_bytes() != first
