"""Conditions, axes and requirements, as people write them."""

import pytest

from envkiln import InputError
from envkiln.base.hashing import file_sha256


def cells(workspace, keys):
    workspace.write("matrix.yaml", "environments:\n  one:\n")
    workspace.extend(keys)
    return workspace.project.cells()


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        *((f"python: {pattern}", True) for pattern in ("3.11", "3", '"<=3.11"', '"==3.11.*"', '"~=3.9"', '"3.1*"')),
        *((f"python: {pattern}", False) for pattern in ("3.1", "3.11.8", '">3.11"', '"!=3.11"')),
        *(
            (f"cuda: {pattern}", True)
            for pattern in ("12", '"==12.4"', '"=12"', '"!=11.8"', '">=12, !=12.1"', "12.4.0")
        ),
        *((f"cuda: {pattern}", False) for pattern in ("1", "none", '"!=12"', '"<12"', "[null]")),
        *((f"jax: {pattern}", True) for pattern in ("[null]", '"!=0.4"')),
        ('jax: "<1"', False),
    ],
)
def test_a_condition(workspace, condition, holds):
    (cell,) = cells(workspace, f"python: 3.11.9\ncuda: 12.4\nwhen: [{{if: {{{condition}}}, env: {{A: b}}}}]")
    assert ("A" in cell.spec.env) == holds


def test_null_on_an_axis_is_none_and_a_cuda_may_have_three_parts(workspace):
    assert [cell.cuda for cell in cells(workspace, "python: 3.12\ncuda: [null, 12.4.1]")] == [None, "12.4"]
    assert len(workspace.json("list", "--cuda", "12.4.1")) == 1


def test_exclude_takes_a_series_and_names_what_matches_nothing(workspace):
    found = cells(workspace, "python: [3.11.9, 3.12]\nexclude:\n- {python: 3.11}\n- {cuda: 11.8}")
    assert [cell.python for cell in found] == ["3.12"]
    assert "matrix.yaml:6:14: `exclude` names cuda 11.8" in workspace.envkiln("list").stderr


def test_keys_that_start_with_x_hold_anchors(workspace):
    workspace.write("matrix.yaml", "x-common: &common {python: 3.12}\nenvironments: {one: {<<: *common}}")
    assert [cell.python for cell in workspace.project.cells()] == ["3.12"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_requirements_as_windows_saves_them(workspace, encoding):
    workspace.write("list.txt", "--trusted-host example.invalid\r\nsix==1.16  # é\r\n".encode(encoding))
    assert cells(workspace, "python: 3.12\npip: [-r list.txt]")[0].spec.pip.wanted == ["six==1.16"]


def test_pre_allows_a_prerelease(made_up, repository):
    repository.wheel("lib", "1.0")
    repository.wheel("lib", "2.0rc1")
    made_up.extend("pip: [--pre, lib]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"lib": "2.0rc1"}


def test_one_project_twice_with_markers_and_hashes(made_up, repository):
    """As `uv export` writes it."""
    old, new = (file_sha256(repository.wheel("lib", version)) for version in ("1.0", "2.0"))
    lines = [f"lib==1.0 ; python_full_version < '3.12' \\\n --hash=sha256:{old}"]
    lines.append(f"lib==2.0 ; python_full_version >= '3.12' \\\n --hash=sha256:{new}")
    made_up.write("list.txt", "\n".join(lines))
    made_up.extend("pip: [-r list.txt]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"lib": "2.0"}
    made_up.write("list.txt", "\n".join(lines).replace(new, old))
    assert "matches no --hash" in made_up.envkiln("lock", status=2).stderr


def test_a_feature_can_require_an_option(workspace):
    workspace.write("features/site.yaml", "options: {name: null}\nrequired: [name]\nenv:\n  SITE: ${{ name }}")
    assert cells(workspace, "python: 3.12\nfeatures: [site: {name: here}]")[0].spec.env == {"SITE": "here"}
    with pytest.raises(InputError, match="the feature 'site' needs its option 'name'"):
        cells(workspace, "python: 3.12\nfeatures: [site]")
