"""Generates the JSON Schema of matrix and feature files from the types that validate them."""

import json

from envkiln.spec.language.model import FeatureFile, MatrixFile


def schema_text(*, of_features: bool = False) -> str:
    schema = (FeatureFile if of_features else MatrixFile).model_json_schema()
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"
