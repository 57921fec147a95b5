"""Small images for the audit, made with the host's compiler and libc, which the host's loader can then be run on."""

import gzip
import hashlib
import io
import os
import re
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

from envkiln.base.archives.entry import Span
from envkiln.base.platforms import host_platform
from envkiln.image.binary import read_binary
from envkiln.image.oci import LAYER, Blob, Image

GPU_ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/usr/local/nvidia/bin",
    "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64",
    "CUDA_VERSION": "12.4.1",
    "NVIDIA_VISIBLE_DEVICES": "all",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    "NVIDIA_REQUIRE_CUDA": "cuda>=12.4",
}


class Root:
    """A folder that becomes a layer."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        path = self.path / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, data):
        (self / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def link(self, name, target):
        (self / name).unlink(missing_ok=True)
        (self / name).symlink_to(target)

    def add_libc(self):
        for path in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", "/bin/true"], text=True)):
            shutil.copy(path, self / path)
        return self

    def library(self, name, source="int f(void) { return 0; }", *flags, versions=None):
        soname = re.sub(r"(\.so\.\d+)\..*", r"\1", os.path.basename(name))
        script = self.path.with_name("versions.map")
        script.write_text(versions or "{ global: *; };")
        self.program(name, source, "-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script={script}", *flags)
        if soname != os.path.basename(name):
            self.link(os.path.join(os.path.dirname(name), soname), os.path.basename(name))
        return self / name

    def program(self, name, source="int f(void); int main(void) { return f(); }", *flags):
        command = ["gcc", "-o", self / name, "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *flags]
        subprocess.run(command, input=source.encode(), check=True)
        return self / name

    def distribution(self, site, name, *paths, version="1.0"):
        """pip's record of files that are there already."""
        info = f"{site}/{name}-{version}.dist-info"
        self.write(f"{info}/METADATA", f"Name: {name}\nVersion: {version}\n")
        self.write(f"{info}/RECORD", "".join(f"{os.path.relpath(path, site)},,\n" for path in paths))

    def cuda_library(self, name, *fatbins, flags=()):
        data = ",".join(map(str, b"".join(fatbins)))
        return self.library(
            name, f'__attribute__((section(".nv_fatbin"))) const unsigned char code[] = {{{data}}};', *flags
        )

    def ldconfig(self, *folders):
        self.write("/etc/ld.so.conf", "\n".join(folders))
        program = shutil.which("ldconfig", path="/sbin:/usr/sbin")
        # Without the right to chroot, ldconfig puts the folder before each path itself.
        subprocess.run([program, "-r", self.path], check=True)

    def run(self, bwrap, *command, env=None):
        """With the real loader."""
        words = [bwrap, "--unshare-all", "--bind", self.path, "/", "--proc", "/proc", "--clearenv"]
        words += [word for pair in (env or {}).items() for word in ("--setenv", *pair)]
        return subprocess.run([*words, *command], capture_output=True, text=True)

    def tar(self):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w") as archive:
            archive.add(self.path, ".")
        return data.getvalue()


def tar_of(*entries):
    """Of (name, content): bytes for a file, None for a folder, "-> x" and "=> x" for symbolic and hard links."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in entries:
            member = tarfile.TarInfo(name)
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE if content[0] == "-" else tarfile.LNKTYPE, content[3:]
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return data.getvalue()


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_of(folder, tar, compress=lambda data: gzip.compress(data, 1, mtime=0)):
    packed = compress(tar)
    path = folder / digest_of(packed)[7:]
    path.write_bytes(packed)
    return Blob(path, f"{LAYER}+gzip", digest_of(packed), len(packed), digest_of(tar))


def image_of(layers, env=None, architecture=None, settings=None):
    config = {
        "os": "linux",
        "architecture": architecture or host_platform().architecture,
        "config": {"Env": [f"{name}={value}" for name, value in (env or {}).items()], **(settings or {})},
        "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
    }
    return Image(config, tuple(layers))


def fatbin(code=(), ptx=(), payload=b"\0" * 8):
    """Headers as `fatbinary` writes them. test_cuobjdump.py holds the reader against the real ones."""
    entries = b""
    for kind, targets in ((2, code), (1, ptx)):
        for target in map(str, targets):
            flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(target[-1], 0)
            entries += struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, len(payload), int(target.rstrip("af")), flags)
            entries += payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def binary_at(path):
    size = path.stat().st_size
    return read_binary(lambda offset: Span(path, size - offset, offset).chunks(), size)


def opening(names, gpu_code):
    """C source whose `f` opens these libraries by name, and returns 0 if it finds one."""
    section = f'__attribute__((section(".nv_fatbin"))) const unsigned char code[] = {{{",".join(map(str, gpu_code))}}};'
    tries = "".join(f'if (dlopen("{name}", RTLD_NOW)) return 0; ' for name in names)
    return f"#include <dlfcn.h>\n{section if gpu_code else ''}\nint f(void) {{ {tries}return 1; }}"
