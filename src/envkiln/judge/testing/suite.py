"""Lists an image's checks: for its packages, for a computation, for its features, and for the chosen profiles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.judge.testing.call import SECONDS_FOR_A_CALL, call_command, call_verdict
from envkiln.judge.testing.call_table import calls_beside, calls_that_apply
from envkiln.judge.testing.deep import DeepTest
from envkiln.judge.testing.failure import CheckVerdict, verdict_by_status
from envkiln.judge.testing.package import TestedPackage
from envkiln.judge.testing.remedies import Remedies
from envkiln.judge.testing.subject import Subject
from envkiln.model.editions import editions
from envkiln.model.lock import Lock
from envkiln.model.paths import RECORDS
from envkiln.sandbox.interface import Outcome
from envkiln.spec.compose import compose
from envkiln.spec.features import Features
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, Contents
from envkiln.spec.language.source import Check
from envkiln.spec.merge import Spec, merge

USUAL_GROUPS = ("start", "import", "deep", "call", "compute", "feature")
"""The groups of checks that need no profile. Every other group is named after a profile."""
_PROFILES = Path(__file__).parent / "profiles"
_MODEL_CHECK = Path(__file__).parent / "scripts" / "model.py"
_ANY_PLATFORM = "any"
_IMPORT = "import importlib, sys; [importlib.import_module(name) for name in sys.argv[1:]]"


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    command: Sequence[str]
    setting: Spec | None = None
    """The profile whose user, variables and files the check runs with. None to use the image's own."""
    user: str | None = None
    env: Mapping[Text, Text | None] = field(default_factory=dict)
    needs_a_gpu: bool = False
    verdict: Callable[[Outcome], CheckVerdict] = verdict_by_status
    seconds_allowed: int | None = None
    implied_by: str | None = None
    """The name of another check that covers this one. If that check passes, this one passes without running."""


def cases_for(subject: Subject, profiles: Sequence[str], remedies: Remedies) -> Iterator[Case]:
    """Yield every check that `envkiln test` runs in an image.

    Packages are tested as the user of the first profile. With no profile, an image that is meant to work for any uid is
    tested as a uid that is not in its /etc/passwd.
    """
    settings = {name: profile(name, subject.matrix, subject.axes, subject.edition) for name in profiles}
    everywhere = profile(_ANY_PLATFORM, subject.matrix, subject.axes, subject.edition)
    first = next(iter(settings.values()), everywhere if subject.is_for_any_uid else None)
    for package in (package for package in subject.packages if package.tops):
        command = ["python3", "-c", _IMPORT, *package.tops]
        yield Case("import", package.name, command, first, implied_by=_parts_of(package))
    for package in subject.packages:
        if (deep := DeepTest(package, subject.distributions, remedies.lines_for)).parts:
            yield Case("deep", _parts_of(package), deep.command("python3"), first, verdict=deep.verdict)
    yield from _of_calls(subject, first)
    yield from _of_models(subject, first)
    if subject.axes["python"] != ABSENT:
        yield from _of_checks("compute", everywhere.checks, first)
    yield from _of_checks("feature", subject.checks, None)
    for group, setting in settings.items():
        yield from _of_checks(group, setting.checks, setting)


def _parts_of(package: TestedPackage) -> str:
    return f"the parts of {package.name}"


def _of_calls(subject: Subject, setting: Spec | None) -> Iterator[Case]:
    calls = calls_that_apply(subject.distributions.versions, subject.tried, calls_beside(subject.matrix))
    for name, call in calls.items():
        title, command = f"{name} {call.does}", call_command(call)
        yield Case(
            "call", title, command, setting, env=call.env, verdict=call_verdict, seconds_allowed=SECONDS_FOR_A_CALL
        )


def _of_models(subject: Subject, setting: Spec | None) -> Iterator[Case]:
    record, rules = subject.root.tree.get(f"{RECORDS}/lock.json"), editions()[subject.edition].downloads
    if not (record and rules and rules.models_folder[1:] in subject.root.tree):
        return
    how = "name" if "huggingface-hub" in subject.distributions.by_name else "path"
    for repo in dict.fromkeys(model.repo for model in Lock.model_validate_json(record.read()).all_models):
        command = ["python3", "-c", _MODEL_CHECK.read_text(), f"/{RECORDS}", rules.models_folder, repo, how]
        yield Case("call", f"{repo} is found by its {how}", command, setting, seconds_allowed=SECONDS_FOR_A_CALL)


def _of_checks(group: str, checks: Mapping[Text, Check], setting: Spec | None) -> Iterator[Case]:
    for name, check in checks.items():
        # Don't set pipefail, which would break the common `… | grep -q` in checks.
        command = ["/bin/bash", "-euc", f"exec 2>&1\n{check.script}"]
        yield Case(group, name, command, None if check.user else setting, check.user, check.env, check.gpu)


def profile(name: str, matrix: Path, axes: Mapping[str, str], edition: int) -> Spec:
    """Load a test profile, which is written like a feature.

    The user's own profiles are in profiles/ beside the matrix.
    """
    known = Features(_PROFILES, matrix.parent / "profiles")
    if name not in known.names:
        raise InputError(f"unknown profile '{name}'", hint=suggest(name, known.names - {_ANY_PLATFORM, "hpc"}))
    asking = Contents.model_construct(features=({Text(name, Origin(matrix)): {}},))
    return merge(compose([asking], axes, edition, known), editions()[edition].imports)
