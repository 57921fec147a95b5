"""The language of `certificates`."""

from typing import Annotated

from pydantic import BeforeValidator

from envkiln.spec.language.fields import Line, OneOrMany, invalid

_LONGEST_NAME = 255


def _not_the_text_itself(value: object) -> object:
    """Any other refusal would show the value, which may be a private key."""
    if isinstance(value, str) and ("-----" in value or "\n" in value or len(value) > _LONGEST_NAME):
        raise invalid("`certificates` takes the names of files, and not their text", "name the file", at=value)
    return value


CertificateFiles = OneOrMany[Annotated[Line, BeforeValidator(_not_the_text_itself)]]
