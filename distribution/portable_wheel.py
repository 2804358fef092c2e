"""Makes a wheel that pip built on Debian into one for any host with glibc 2.28 or later.

Usage: portable_wheel.py WHEEL FOLDER [TORCH...], where each TORCH is a PyTorch package's folder, of
which only the headers are needed. The wheel gets a module for each.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from glibc_versions import OLDEST_GLIBC, drop_new_versions, old_symbols

# Every host has these, and its GPU driver and PyTorch need its own.
_OF_THE_HOST = re.compile(r"(libc|libm|libdl|libpthread|librt|libresolv|libgcc_s)\.so")
_COMPATIBILITY = "libold-glibc.so"


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _needed_libraries(files: list[Path]) -> set[Path]:
    return set(map(Path, re.findall(r"=> (/\S+)", _output("ldd", *files))))


def _package_of(library: Path) -> str:
    return _output(
        "dpkg-query", "--search", f"*/{library.parent.name}/{library.resolve().name}"
    ).split(":")[0]


def _add_licences(packages: set[str], folder: Path) -> None:
    # The packages' own files refer to these.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / package)
    row = "${Package}: ${source:Package} ${source:Version}\n"
    (folder / "SOURCES").write_text(
        "Each library is Debian's build of the source package that follows its name.\n"
        "Only the versions of glibc that it asks for were changed.\n\n"
        + _output("dpkg-query", "--show", f"--showformat={row}", *sorted(packages))
    )


def _add_torch_modules(prefix: Path, torches: list[str]) -> None:
    script = prefix / "share/feedbench/torch_module.py"
    with ThreadPoolExecutor(2) as compilers:
        list(compilers.map(lambda torch: _output(sys.executable, script, torch), torches))


def _suit_old_glibc(prefix: Path, glibc: set[Path]) -> None:
    available = set().union(*map(old_symbols, [*glibc, prefix / "lib" / _COMPATIBILITY]))
    for file in [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]:
        if missing := drop_new_versions(file) - available:
            sys.exit(f"error: old_glibc.cc must define {sorted(missing)} for {file.name}")
    for program in prefix.glob("bin/*"):
        # An RPATH reaches the libraries' own libraries, and comes before LD_LIBRARY_PATH.
        _output("patchelf", "--add-needed", _COMPATIBILITY, program)
        _output("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)


def _edit(file: Path, pattern: str, replacement: str) -> None:
    file.write_text(re.sub(pattern, replacement, file.read_text(), flags=re.MULTILINE))


def _make_portable(tree: Path, torches: list[str]) -> None:
    prefix, (info,) = tree / "feedbench_programs", tree.glob("*.dist-info")
    for program in prefix.glob("bin/*"):
        program.chmod(0o755)
    (prefix / "lib/feedbench" / _COMPATIBILITY).rename(prefix / "lib" / _COMPATIBILITY)
    needed = _needed_libraries([*prefix.glob("bin/*"), prefix / "lib" / _COMPATIBILITY])
    carried = {library for library in needed if not _OF_THE_HOST.match(library.name)}
    for library in carried:
        shutil.copy(library, prefix / "lib")
    _add_licences({"libgloo-dev", *map(_package_of, carried)}, info / "licenses/libraries")
    _add_torch_modules(prefix, torches)
    _suit_old_glibc(prefix, needed - carried)

    tag = "py3-none-manylinux_{}_{}_{}".format(*OLDEST_GLIBC, platform.machine())
    _edit(info / "WHEEL", r"^Tag: .*", f"Tag: {tag}")
    # The programs need no Python package, so the wheel installs without a network.
    _edit(
        info / "METADATA",
        r"^(Requires-Dist: [^;\n]*)$",
        r"\1; extra == 'client'\n\1; extra == 'convert'",
    )


def main() -> None:
    wheel, folder, *torches = sys.argv[1:]
    with tempfile.TemporaryDirectory() as tree, zipfile.ZipFile(wheel) as archive:
        archive.extractall(tree)
        _make_portable(Path(tree), torches)
        _output(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, tree)


if __name__ == "__main__":
    main()
