"""The values that the `certificates` key accepts."""

from typing import Annotated

from pydantic import BeforeValidator

from envkiln.spec.language.fields import Line, OneOrMany, invalid

_LONGEST_NAME = 255


def _not_the_text_itself(value: object) -> object:
    """Refuse a certificate or key that was pasted in place of a file name.

    Other errors would print the value, which may be a private key.
    """
    if isinstance(value, str) and ("-----" in value or "\n" in value or len(value) > _LONGEST_NAME):
        raise invalid("`certificates` takes the names of files, not their contents", "name the file", at=value)
    return value


CertificateFiles = OneOrMany[Annotated[Line, BeforeValidator(_not_the_text_itself)]]
