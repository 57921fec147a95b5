"""The value types that all of envkiln's YAML files share, and the functions that validate a file."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    ValidationError,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import PydanticCustomError, core_schema

from envkiln.base.errors import ErrorCollector, InputError, suggest
from envkiln.cuda.other_makers import hint_for
from envkiln.spec.language.document import Table, Text
from envkiln.spec.language.problems import BadKey, record_problems, without_problems

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}
_MOST_ATTEMPTS = 10


def invalid(cause: str, hint: str, at: object = None) -> PydanticCustomError:
    """Return an error with a hint, for a pydantic validator to raise.

    The error points to the position of `at` if that is given, and otherwise to the value being validated.
    """
    context = {"cause": cause, "hint": hint, "origin": getattr(at, "origin", None)}
    return PydanticCustomError("invalid", "{cause}", context)


def checked_with(check: Callable[[Text], Text]) -> AfterValidator:
    """Turn a function that raises InputError into a validator, so that its errors are reported with the others."""

    def validate(value: Text) -> Text:
        try:
            return check(value)
        except InputError as error:
            raise invalid(error.cause, error.hint, at=error) from None

    return AfterValidator(validate)


def matching(pattern: str, what: str, hint: str) -> GetPydanticSchema:
    """Return a type annotation for text that must match a regular expression. `what` and `hint` word the error."""
    compiled = re.compile(pattern, re.DOTALL | re.ASCII)

    def check(value: object) -> Text:
        if value is None:
            raise invalid(f"expected {what}, found nothing", 'write "" for an empty value')
        if not isinstance(value, Text):
            raise invalid(f"expected {what}", "quote a value that contains ': ' or starts with [ or {")
        if not compiled.fullmatch(value):
            advice = hint_for(value, hint) if "version" in what else hint
            raise invalid(f"{str(value)!r} is not {what}", advice, at=value)
        return value

    return _checked_by(check, _SCALAR_SCHEMA)


def one_of(what: str, *choices: str) -> GetPydanticSchema:
    def check(value: object) -> Text:
        if not isinstance(value, Text) or value not in choices:
            raise invalid(f"unknown {what} '{value}'", suggest(str(value), choices), at=value)
        return value

    return _checked_by(check, {"enum": list(choices)})


def _checked_by(check: Callable[[object], Text], schema: JsonSchemaValue) -> GetPydanticSchema:
    as_text = core_schema.plain_serializer_function_ser_schema(str)
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(check, serialization=as_text), lambda *_: dict(schema)
    )


def shorthand(expand: Callable[[Text], object], prepare: Callable[[object], object] | None = None) -> GetPydanticSchema:
    """Return a type annotation that lets users write a scalar in place of a list or mapping.

    `expand` converts the scalar to the long form. `prepare`, if given, converts every other value. We avoid pydantic's
    BeforeValidator, which computes a JSON Schema type on every run and doubles the start-up time.
    """

    def expanded(value: object) -> object:
        return expand(value) if isinstance(value, Text) else prepare(value) if prepare else value

    return GetPydanticSchema(
        lambda kind, handler: core_schema.no_info_before_validator_function(expanded, handler(kind)),
        lambda schema, handler: {"anyOf": [handler(schema), {"type": "string"}, {"type": "number"}]},
    )


OneOrMany = Annotated[tuple[T, ...], shorthand(lambda text: [text])]

Words = Annotated[Text, matching(r"[^\0]*", "text", "remove the NUL character")]
Line = Annotated[Text, matching(r"[^\0\n\r]+", "one line of text", "it can't be empty or span lines")]
Lines = OneOrMany[Line]
Name = Annotated[
    Text,
    matching(
        r"(?=.{1,100}$)[a-z0-9]+([._-][a-z0-9]+)*", "a name", "use lower-case letters and digits, joined by - . or _"
    ),
]
ImagePath = Annotated[
    Text,
    matching(
        r"(?!.*/(\.\.(/|$)|\.wh\.))/[^\0\n]*", "an absolute path", "start it with / and use no '..' or '.wh.' in it"
    ),
]
AptPackages = OneOrMany[
    Annotated[
        Text,
        matching(
            r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[\w.+:~-]+)?",
            "a Debian package",
            "write one package per list item, as NAME or NAME=VERSION",
        ),
    ]
]
Variable = Annotated[Text, matching(r"[A-Za-z_]\w*", "a variable's name", "use letters, digits and _")]


class Section(BaseModel):
    """The base class of YAML mappings with a fixed set of keys. A key without a value counts as absent."""

    never_empty: ClassVar[tuple[str, ...]] = ()
    """The keys that must have a value if they are present, because ignoring them would silently change the image."""

    is_whole_file: ClassVar[bool] = False
    """True for a file's top-level mapping, where keys that start with `x-` are ignored so that they can define anchors.
    """

    # Building validators on first use keeps start-up short.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        if cls.is_whole_file:
            data = {key: value for key, value in data.items() if not key.startswith("x-")}
        # Raising here would hide the mapping's other mistakes. So a bad key is passed on as an extra key, which
        # pydantic reports together with them.
        checked: dict[str, object] = {}
        for key, value in data.items():
            if key not in known:
                checked[str(key)] = BadKey(key, known)
            elif value is not None:
                checked[str(key)] = value
            elif key in cls.never_empty:
                checked[f"{key} (empty)"] = BadKey(key, known)
        return checked


def validated(model: type[M], document: Table) -> M:
    """Convert a YAML mapping to a model, or raise an InputError that lists all of the mapping's mistakes."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        record_problems(error, document, errors := ErrorCollector())
    errors.raise_if_any()
    raise AssertionError("a failed validation has at least one error")


def valid_part(model: type[M], document: Table, errors: ErrorCollector) -> tuple[M | None, Table]:
    """Record a mapping's mistakes in `errors`, and return the rest of the mapping, both as a model and as YAML.

    The caller can then look for other kinds of mistake in the rest. The model is None if nothing valid remains.
    """
    for attempt in range(_MOST_ATTEMPTS):
        try:
            return model.model_validate(document), document
        except ValidationError as error:
            # Later attempts fail only because of what was removed, such as a required key. That is not reported.
            if attempt == 0:
                record_problems(error, document, errors)
            document = without_problems(error, document)
    return None, document
