"""Check what an sdist and a CUDA wheel hold. Run it in a checkout: check_archives.py SDIST WHEEL."""

import re
import struct
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator

# A fat binary's magic number, version and header size. The size of its entries follows.
FAT_BINARY = struct.pack("<IHH", 0xBA55ED50, 1, 16)
KINDS = {1: "compute", 2: "sm"}


def tracked(*paths: str) -> set[str]:
    return set(subprocess.check_output(["git", "ls-files", *paths], text=True).splitlines())


def cuda_code(module: bytes) -> Iterator[str]:
    """What cuobjdump would list. Not every toolkit comes with it."""
    for header in re.finditer(re.escape(FAT_BINARY), module):
        at = header.end() + 8
        end = at + struct.unpack_from("<Q", module, header.end())[0]
        while at < end:
            kind, header_size, size, architecture = struct.unpack_from("<H2xIQ12xI", module, at)
            yield f"{KINDS[kind]}_{architecture}"
            at += header_size + size


def check_sdist(path: str) -> None:
    with tarfile.open(path) as sdist:
        sizes = {member.name.partition("/")[2]: member.size for member in sdist}
    stray = sizes.keys() - tracked() - {"PKG-INFO"}
    bulk = sizes.keys() & tracked("studies", "benchmarks", "*.png", "*.mp4")
    assert not stray | bulk, f"the sdist holds {sorted(stray | bulk)}"
    assert sum(sizes.values()) < 4e6, f"the sdist unpacks to {sum(sizes.values()):,} bytes"


def check_wheel(path: str) -> None:
    with zipfile.ZipFile(path) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        (module,) = (name for name in names if name.startswith("_cig_kernels."))
        binary = wheel.read(module)
    sources = {name.removeprefix("envs/") for name in tracked("cig_robot", "envs/cig_envs")}
    different = names ^ (sources | {module})
    assert not different, f"the wheel and the packages differ in {sorted(different)}"
    assert {"cig_robot/py.typed", "cig_envs/py.typed", "cig_robot/study/definitions/coverage.toml"} <= names

    code = set(cuda_code(binary))
    assert {"sm_75", "sm_80", "sm_90", "compute_90"} <= code, f"the wheel has code for {sorted(code)}"
    linked = re.findall(rb"lib(?:cudart|torch\w*|c10)\.so", binary)
    assert not linked, f"the module needs {linked}"
    print("CUDA code:", *sorted(code))


if __name__ == "__main__":
    check_sdist(sys.argv[1])
    check_wheel(sys.argv[2])
