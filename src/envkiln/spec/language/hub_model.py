"""The language of `models`."""

from typing import Annotated

from pydantic import Field

from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Lines, OneOrMany, Section, matching, shorthand
from envkiln.spec.language.source import Ref

Repo = Annotated[
    Text,
    matching(
        r"(?!.*(--|\.\.))(\w[\w.-]*/)?\w[\w.-]*",
        "a model's name",
        "write it as OWNER/NAME, with no host; a commit, tag or branch goes under `revision`",
    ),
]


class HubModel(Section):
    """A model of the Hugging Face hub."""

    repo: Repo = Field(description="Its name, such as openai/whisper-tiny")
    revision: Ref | None = Field(None, description="Its commit, tag or branch; the lock pins the commit")
    only: Lines = Field(
        (),
        description="Files or globs to take, with its settings and tokenizer; by default one format of the weights",
    )


HubModels = OneOrMany[Annotated[HubModel, shorthand(lambda repo: {"repo": repo})]]
