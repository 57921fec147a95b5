"""The values that the `models` key accepts."""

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
    """A model from the Hugging Face Hub to store in the image."""

    repo: Repo = Field(description="The model's name, such as openai/whisper-tiny")
    revision: Ref | None = Field(None, description="A commit, tag or branch. The lock pins the commit")
    only: Lines = Field(
        (),
        description="Files or globs to download, in addition to the config and tokenizer. Default: one weights format",
    )


HubModels = OneOrMany[Annotated[HubModel, shorthand(lambda repo: {"repo": repo})]]
