"""The language of `models`."""

from typing import Annotated

from pydantic import Field

from envkiln.spec.language.fields import Line, Lines, OneOrMany, Section, shorthand
from envkiln.spec.language.source import Ref


class HubModel(Section):
    """A model of the Hugging Face hub."""

    repo: Line = Field(description="Its name, such as openai/whisper-tiny")
    revision: Ref | None = Field(None, description="Its commit, tag or branch; the lock pins the commit")
    only: Lines = Field((), description="The files, or globs, to take; by default all, with one format of the weights")


HubModels = OneOrMany[Annotated[HubModel, shorthand(lambda repo: {"repo": repo}, HubModel)]]
