"""What a runtime reads beside the layers, and features that can't be had."""

import pytest

from support.made_up import CELL


def test_the_entrypoint_gets_the_command_and_the_rest_is_in_the_configuration(with_shell):
    with_shell.extend("""
        entrypoint: [bash, -c, 'echo "$0"']
        command: [two words]
        ports: [8888, 53/udp]
        volumes: /data
        stop_signal: SIGINT
    """)
    with_shell.envkiln("build")
    assert with_shell.envkiln("run", CELL).stdout == "two words\n"
    settings = with_shell.project.images.current(with_shell.project.cell(CELL)).settings
    assert settings["ExposedPorts"] == {"8888/tcp": {}, "53/udp": {}}
    assert (settings["Volumes"], settings["StopSignal"]) == ({"/data": {}}, "SIGINT")


def test_two_features_that_want_the_entrypoint_are_refused_until_the_environment_chooses(made_up):
    for name in ("one", "two"):
        made_up.write(f"features/{name}.yaml", f"entrypoint: [{name}]")
    made_up.extend("features: [one, two]")
    assert "'one' and 'two' both set the entrypoint" in made_up.envkiln("lock", status=2).stderr
    made_up.extend("entrypoint: [two]")
    made_up.envkiln("lock")


@pytest.mark.parametrize("line", ["ports: [70000]", "ports: [http]", "stop_signal: TERM", "volumes: [data]"])
def test_a_wrong_setting_is_refused_at_its_line(made_up, line):
    made_up.extend(line)
    assert "matrix.yaml:7:" in made_up.envkiln("lock", status=2).stderr
