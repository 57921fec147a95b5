"""Chooses how a recipe's layer is compressed."""

from dataclasses import replace

from envkiln.layers.compress import Codec
from envkiln.model.lock import PyPIPackage
from envkiln.plan.recipes import Recipe, StreamedPackageLayer


def codec_for(recipe: Recipe, compression: str) -> Codec:
    edition, is_streamed = recipe.edition, isinstance(recipe, StreamedPackageLayer)
    if recipe.holds_bulk_data and (bulk := edition.own_layers):
        return Codec(compression, bulk.bulk_level, stored_above=bulk.stored_above)
    codec = Codec(compression, (edition.makers.streamed_levels if is_streamed else edition.makers.levels)[compression])
    if not (rules := edition.compression):
        return codec
    if compression == "zstd":
        return replace(codec, block=rules.zstd_block_bytes, finds_distant_repeats=True)
    has_wheels = is_streamed and any(isinstance(pin, PyPIPackage) for pin in recipe.inputs)
    return replace(codec, smallest_kept_stream=rules.smallest_kept_stream) if has_wheels else codec
