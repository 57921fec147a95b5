"""Signs published images with cosign. Signatures lie beside an image, and leave its digest alone."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.process import ProgramError, output_of
from envkiln.image.plain_http import client_settings
from envkiln.ship.publish.provenance import PREDICATE_TYPE
from envkiln.ship.publish.publication import Publication
from envkiln.store.cache import Cache
from envkiln.tools import tool

_SIGNATURE = "https://sigstore.dev/cosign/sign/v1"
_SBOM = "https://cyclonedx.org/bom"
# Without these cosign would ask Sigstore's public services, and put the image's name in their log.
_SIGN_PRIVATELY = ("--use-signing-config=false", "--tlog-upload=false")
_TRUST_NOBODY = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}


@dataclass(frozen=True)
class Signer:
    program: Path
    key: str
    folder: Path
    """Holds key.pub and root.json."""
    insecure: bool

    def sign(self, publication: Publication, repository: str) -> None:
        """Each platform's image, its SBOM and provenance, and the indexes. What this key has signed is skipped."""
        claims: dict[str, dict[str, object]] = {digest: {} for digest in (publication.digest, *publication.bundled)}
        for platform in publication.platforms:
            claims[platform.image.digest] = {_SBOM: platform.sbom, PREDICATE_TYPE: platform.provenance["predicate"]}
        for digest, predicates in claims.items():
            signed = self._signed(reference := f"{repository}@{digest}")
            for kind in sorted(predicates.keys() - signed):
                (predicate := self.folder / "predicate.json").write_text(json.dumps(predicates[kind]))
                self._sign(reference, "attest", f"--type={kind}", f"--predicate={predicate}")
            if _SIGNATURE not in signed:
                self._sign(reference, "sign")

    def _sign(self, reference: str, *words: str) -> None:
        try:
            self._run(reference, *words, f"--key={self.key}", "--yes", *_SIGN_PRIVATELY)
        except ProgramError as error:
            raise EnvkilnError(f"can't sign {reference}: {_last_words(error)}", hint="no tag has moved") from None

    def _signed(self, reference: str) -> set[str]:
        """The kinds of claim that this key has made. cosign fails if there are none."""
        trust = (f"--key={self.folder}/key.pub", f"--trusted-root={self.folder}/root.json", "--insecure-ignore-tlog")
        try:
            return {load["critical"]["type"] for load in json.loads(self._run(reference, "verify", *trust))}
        except ProgramError:
            return set()

    def _run(self, reference: str, *words: str) -> str:
        insecure, env = client_settings([reference], insecure=self.insecure)
        flags = ("--allow-http-registry", "--allow-insecure-registry") if insecure else ()
        return output_of([self.program, *words, *flags, reference], env=env)


@contextmanager
def signer_for(key: str, cache: Cache, insecure: bool) -> Iterator[Signer]:
    """Opens the key now, so that a wrong password is known before anything is pushed."""
    if "\n" in key:
        raise InputError("--sign takes the name of a key, not the key", hint="for a variable, write env://NAME")
    program = tool("cosign", cache)
    with cache.scratch() as folder:
        try:
            (folder / "key.pub").write_text(output_of([program, "public-key", f"--key={key}"]))
        except ProgramError as error:
            hint = "--sign takes a private key from `cosign generate-key-pair`, with its password in COSIGN_PASSWORD"
            raise InputError(f"can't use the signing key: {_last_words(error)}", hint=hint) from None
        (folder / "root.json").write_text(json.dumps(_TRUST_NOBODY))
        yield Signer(program, key, folder, insecure)


def _last_words(error: ProgramError) -> str:
    return error.output.rpartition("error during command execution: ")[2]
