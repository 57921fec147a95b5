def test_a_packages_test_modules_get_no_bytecode_and_still_run(like_tiny, repository):
    modules = ["__init__", "test_public", "tests/__init__", "tests/helper", "tests/conftest", "tests/deep/test_it"]
    wheel = repository.wheel("suite", files={f"suite/{name}.py": "print(__name__)\n" for name in modules})
    like_tiny.edit("pip: [six]", f"pip: [six, '{wheel}']")
    like_tiny.envkiln("build")
    script = (
        "cd /opt/conda/lib/python3.12/site-packages/suite; find . -name '*.pyc' | sed 's/__pycache__.//; s/.cpy.*//'"
    )
    assert sorted(like_tiny.shell("tiny", script).split()) == [f"./{name}" for name in modules[:4]]
    assert like_tiny.shell("tiny", "python -m suite.tests.deep.test_it").endswith("__main__")
