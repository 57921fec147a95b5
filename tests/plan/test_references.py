"""`$NAME` in a setting that no shell reads."""

import pytest

from support.made_up import CELL, in_edition


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ('env: {PATH: "/app/bin:$PATH"}', "prepend: {PATH: [FOLDER]}"),
        ('labels: {rev: "${GIT_SHA}"}', "$${GIT_SHA} if you mean that text"),
        ("env: {HF_HOME: $HOME/.cache}", "write the value itself"),
        ('labels: {rev: "$(git rev-parse HEAD)"}', "write the value itself"),
        ("run: [{script: make, env: {LIBS: $CUDA_HOME/lib}}]", 'export LIBS="$CUDA_HOME/lib"'),
        ("prepend: {PATH: [$HOME/bin]}", "write out the path"),
        ("workdir: /home/$USER", "write out the path"),
        ('run: [{script: make, env: {PATH: "/x:${PATH}"}}]', 'export PATH="/x:${PATH}"'),
    ],
)
def test_it_is_refused_with_what_to_write(made_up, keys, hint):
    made_up.extend(keys)
    refusal = made_up.envkiln("build", status=2).stderr
    assert "matrix.yaml:7:" in refusal and hint in refusal


def test_a_second_dollar_gives_the_text_and_other_dollars_stay(made_up):
    made_up.extend("env: {A: $$HOME/a, B: pa$$word 5$ $(id), C: $ORIGIN/lib}\nlabels: {rev: '$${GIT_SHA}'}")
    made_up.envkiln("build")
    image = made_up.project.images.current(made_up.project.cell(CELL))
    assert [image.env[name] for name in "ABC"] == ["$HOME/a", "pa$$word 5$ $(id)", "$ORIGIN/lib"]
    assert image.settings["Labels"]["rev"] == "${GIT_SHA}"


def test_the_audit_names_what_an_earlier_edition_lost(with_shell):
    steps = "['chown() { :; }; chown -R root:root /', 'chown() { :; }; chown worker /data']"
    with_shell.extend(f'env: {{PATH: "/usr/bin:$PATH"}}\nlabels: {{rev: "${{GIT_SHA}}"}}\nrun: {steps}')
    in_edition(with_shell, 2)
    with_shell.envkiln("build", "--frozen")
    found = [one for one in with_shell.json("audit", status=1)["findings"] if "lock --upgrade" in one["message"]]
    assert [(one["id"], one["path"], one["severity"]) for one in found] == [
        ("lost-owner", "layers", "error"),
        ("unfilled-variable", "ENV PATH", "error"),
        ("unfilled-variable", "LABEL rev", "error"),
    ]
