"""The JSON Schema of users' files, generated from the types that read them."""

import json

from envkiln.spec.language.model import FeatureFile, MatrixFile


def schema_text(*, of_features: bool = False) -> str:
    schema = (FeatureFile if of_features else MatrixFile).model_json_schema()
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"
