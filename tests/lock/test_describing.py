"""What `lock`, `why` and a relock inside `build` print stays short, however much has changed."""

from envkiln.lock.describing import with_short_lists
from support.advisories import advisory, write_zip

MANY = [f"lib{number}" for number in range(200)]


def short_lines(done):
    lines = (done.stdout + done.stderr).splitlines()
    assert len(lines) <= 25 and max(map(len, lines)) <= 160, lines
    return "\n".join(lines)


def test_a_relock_with_hundreds_of_changes_prints_a_few_short_lines_unless_asked_for_all(made_up, repository):
    for name in MANY:
        repository.wheel(name, requires=["core"])
    repository.wheel("core")
    made_up.extend(f"pip: [{', '.join(MANY)}]")
    made_up.envkiln("lock")
    assert "and by 190 more" in short_lines(made_up.envkiln("why", "fake", "core"))
    assert made_up.envkiln("why", "fake", "core", "-v").stdout.count("needed by") == 200

    made_up.edit(", ".join(MANY), "core")
    assert "and 192 removed (192 requested); --all-changes" in short_lines(made_up.envkiln("lock", "--dry-run"))
    for flag in ("-v", "--all-changes"):
        printed = made_up.envkiln("lock", "--dry-run", flag).stdout
        assert all(f"-{name} 1.0" in printed for name in MANY)

    old = made_up.lock_file.read_bytes()
    built = short_lines(made_up.envkiln("build"))
    assert "updated its stale lock, because pip changed" in built and "200 removed: " in built
    made_up.lock_file.write_bytes(old)
    printed = made_up.envkiln("build", "-v").stderr
    assert all(f"-{name} 1.0" in printed for name in MANY)


def test_many_reasons_held_back_packages_and_fixes_become_counts(made_up, repository):
    names = MANY[:12]
    for name in names:
        repository.wheel(name)
        repository.wheel(name, "2.0", requires=["core>=2"])
    repository.wheel("core")
    made_up.extend(f"pip: [core, {', '.join(names)}]")
    created = short_lines(made_up.envkiln("lock"))
    assert "and 7 more held back" in created and "7 routine notes not shown" in created
    assert "held back" not in made_up.envkiln("lock").stdout
    assert made_up.envkiln("lock", "-v").stdout.count("held back: ") == 12
    assert "held back: lib9 " in made_up.envkiln("lock", "--update", "lib9").stdout

    repository.wheel("core", "1.1")
    write_zip(made_up.path / "osv" / "all.zip", *(advisory(f"A-{number}", "core", "1.1") for number in range(12)))
    assert "and 7 more cleared" in short_lines(made_up.envkiln("lock", "--fix", "--advisories=osv"))

    url = made_up.write("words.txt", "one").as_uri()
    made_up.extend("files: {" + ", ".join(f"/{name}.txt: {{url: '{url}'}}" for name in names) + "}")
    assert "; and 9 more" in made_up.envkiln("lock", "--check", status=1).stdout
    assert len(made_up.json("lock", "--check", status=1)[0]["reasons"]) == 12
    assert "and for 7 more reasons" in short_lines(made_up.envkiln("lock"))


def test_a_long_list_in_a_note_is_shortened_unless_it_is_to_be_copied():
    names = ", ".join(MANY[:20])
    assert with_short_lists(f"parts of app link to {names}, which `apt: [{names}]` adds") == (
        f"parts of app link to lib0, lib1, lib2, lib3, lib4 and 15 more, which `apt: [{names}]` adds"
    )


def test_import_counts_the_held_back_packages_after_the_first_few(made_up, repository):
    for name in (names := MANY[:12]):
        repository.wheel(name)
        repository.wheel(name, "2.0", requires=["core>=2"])
    repository.wheel("core")
    made_up.write(
        "matrix.yaml", "defaults: {base: 'oci:../base', conda_cli: false}\nenvironments: {old: {python: 3.12}}"
    )
    made_up.write("requirements.txt", "\n".join(["core", *names]))
    words = ("import", made_up.matrix.with_name("requirements.txt"), "--python=3.12", "--as-of=none")
    said = made_up.envkiln(*words, "--name=short").stdout
    assert said.count("held back: ") == 5 and "and 7 more held back" in said
    assert made_up.envkiln(*words, "--name=long", "-v").stdout.count("held back: ") == 12
