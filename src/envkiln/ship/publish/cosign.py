"""Signs published images with cosign. Signatures are stored beside an image, so its digest doesn't change."""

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
# Without these flags, cosign contacts Sigstore's public services and puts the image's name in their public log.
_SIGN_PRIVATELY = ("--use-signing-config=false", "--tlog-upload=false")
_TRUST_NOBODY = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}


@dataclass(frozen=True)
class Signer:
    program: Path
    key: str
    folder: Path
    """The scratch folder that contains key.pub and root.json."""
    insecure: bool

    def sign(self, publication: Publication, repository: str) -> None:
        """Sign each architecture's image, its SBOM and provenance, and the indexes.

        Skip what this key already signed.
        """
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
            raise EnvkilnError(
                f"can't sign {reference}: {_cosign_message(error)}",
                hint="no tag was changed; fix the cause, and publish again",
            ) from None

    def _signed(self, reference: str) -> set[str]:
        """Return the types of signature and attestation that this key has already made for the image."""
        trust = (f"--key={self.folder}/key.pub", f"--trusted-root={self.folder}/root.json", "--insecure-ignore-tlog")
        try:
            return {load["critical"]["type"] for load in json.loads(self._run(reference, "verify", *trust))}
        except ProgramError:  # cosign fails if there are none.
            return set()

    def _run(self, reference: str, *words: str) -> str:
        insecure, env = client_settings([reference], insecure=self.insecure)
        flags = ("--allow-http-registry", "--allow-insecure-registry") if insecure else ()
        return output_of([self.program, *words, *flags, reference], env=env)


@contextmanager
def signer_for(key: str, cache: Cache, insecure: bool) -> Iterator[Signer]:
    """Yield a signer for the key. The key is opened first, so that a wrong password fails before anything is pushed."""
    if "\n" in key:
        raise InputError("--sign was given the key's contents", hint="give the key's path, or env://VARIABLE")
    program = tool("cosign", cache)
    with cache.scratch() as folder:
        try:
            (folder / "key.pub").write_text(output_of([program, "public-key", f"--key={key}"]))
        except ProgramError as error:
            hint = "--sign takes a private key from `cosign generate-key-pair`, with its password in COSIGN_PASSWORD"
            raise InputError(f"can't use the signing key: {_cosign_message(error)}", hint=hint) from None
        (folder / "root.json").write_text(json.dumps(_TRUST_NOBODY))
        yield Signer(program, key, folder, insecure)


def _cosign_message(error: ProgramError) -> str:
    return error.output.rpartition("error during command execution: ")[2]
