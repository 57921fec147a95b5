"""The files of the golden project that can't be kept in git, because they are large or git would ignore them."""

from hashlib import shake_128


def own_files():
    """Return each file's bytes by its path under environments/."""
    return {
        "own/app/.gitignore": b"generated.py\n*.log\n",
        "own/app/generated.py": b"VERSION = 1\n",
        "own/app/debug.log": b"Left out by .gitignore.\n",
        "own/app/.env": b"TOKEN=dummy-secret\n",
        # Edition 3 compresses the zeros and stores the noise.
        "own/app/weights.bin": bytes(4_000_000) + shake_128(b"weights").digest(4_000_000),
        "own/app/table.csv": b"1,2\n" * 32_000,
        # There is enough code for two layers.
        **{f"own/app/module_{number}.py": b"VALUE = %d\n" % number * 3_000 for number in range(4)},
    }
