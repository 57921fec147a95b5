"""The shipped table of real calls. scripts/check_packages.py runs them against the real packages."""

import ast

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.judge.testing.call_table import calls_that_apply, shipped_calls


def test_every_script_is_python_3_7_and_checks_a_result():
    for name, call in shipped_calls().items():
        tree = ast.parse(call.script, name, feature_version=(3, 7))
        compile(tree, name, "exec")
        assert any(isinstance(node, ast.Assert | ast.Raise) for node in ast.walk(tree)), name


def test_200_packages_have_a_call():
    """Another name for the same package, such as a headless build's, is not counted."""
    assert len({canonicalize_name(Requirement(call.when[0]).name) for call in shipped_calls().values()}) >= 200


def test_a_package_is_called_as_far_as_its_companions_allow():
    def called(**versions):
        return set(calls_that_apply({"transformers": "4.39.3", **versions}, tried=["transformers"]))

    assert called() == {"transformers"}
    assert called(torch="2.10.0") == {"transformers", "transformers-torch"}
    assert called(torch="2.10.0", accelerate="1.0") == {"transformers", "transformers-torch", "transformers-trainer"}
