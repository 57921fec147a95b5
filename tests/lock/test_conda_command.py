"""The conda command runs on another Python if the channel has no build of it for the cell's."""

from support.made_up import files_of


def test_a_cutoff_that_rules_out_its_build_for_the_cells_python_is_kept(with_shell, repository):
    def needed_by_conda(python, published):
        path = repository.conda("menus", depends=[f"python {python}.*"], build=f"py{python[2:]}")
        repository.records[path.name]["timestamp"] = published * 1000

    needed_by_conda("3.11", 1_700_000_000)
    needed_by_conda("3.12", 1_750_000_000)
    path = repository.conda("conda", files={"site-packages/conda/__init__.py": "runs"}, depends=["python", "menus"])
    repository.records[path.name]["noarch"] = "python"
    repository.conda("more")
    with_shell.edit("conda_cli: false", "exclude_newer: 2024-09-30")
    with_shell.envkiln("build")
    assert (with_shell.locked("conda")["python"], with_shell.locked("conda_cli")["python"]) == ("3.12.4", "3.11.9")
    assert files_of(with_shell)["opt/conda-cli/lib/python3.11/site-packages/conda/__init__.py"] == "runs"
