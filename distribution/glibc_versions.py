"""Lets ELF files that were built against a recent glibc load with an old one."""

import re
import struct
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

OLDEST_GLIBC = (2, 28)
_OLDEST_NAME = b"GLIBC_%d.%d" % OLDEST_GLIBC
_UNVERSIONED = 1


def _number(version: str) -> tuple[int, ...]:
    """Empty unless it is one of glibc's numbered versions."""
    found = re.fullmatch(r"GLIBC_([\d.]+)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def _too_new(version: str) -> bool:
    return version.startswith("GLIBC_") and not () < _number(version) <= OLDEST_GLIBC


def old_symbols(library: Path) -> set[str]:
    """Those that it defines without a version, or with one that the oldest glibc has."""
    with library.open("rb") as file:
        elf = ELFFile(file)
        defined = elf.get_section_by_name(".gnu.version_d")
        new = {
            version["vd_ndx"]
            for version, names in (defined.iter_versions() if defined else [])
            if _too_new(next(names).name)
        }
        versions = elf.get_section_by_name(".gnu.version").data()
        return {
            symbol.name
            for i, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols())
            if symbol["st_shndx"] != "SHN_UNDEF"
            and struct.unpack_from("H", versions, 2 * i)[0] & 0x7FFF not in new
        }


def drop_new_versions(path: Path) -> set[str]:
    """Has the file take any version of the symbols that it wanted a new one of, and returns them.

    Most such versions only mark a function's move between glibc's libraries.
    """
    contents = bytearray(path.read_bytes())
    with path.open("rb") as file:
        elf = ELFFile(file)
        needs = elf.get_section_by_name(".gnu.version_r")
        if needs is None:
            return set()
        strings = elf.get_section_by_name(".dynstr")["sh_offset"]
        dropped = set()
        at = needs["sh_offset"]
        for library, versions in needs.iter_versions():
            entry = at + library["vn_aux"]
            for version in versions:
                # The loader checks every entry, used or not. The names are equally long.
                if _number(version.name) > OLDEST_GLIBC:
                    dropped.add(version["vna_other"])
                    struct.pack_into("I", contents, entry, ELFHashTable.elf_hash(_OLDEST_NAME))
                    struct.pack_into("10s", contents, strings + version["vna_name"], _OLDEST_NAME)
                elif _too_new(version.name):
                    sys.exit(f"error: {path.name} needs {version.name}. Build on Debian 12.")
                entry += version["vna_next"]
            at += library["vn_next"]

        symbols = set()
        table = elf.get_section_by_name(".gnu.version")["sh_offset"]
        for i, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
            if struct.unpack_from("H", contents, table + 2 * i)[0] in dropped:
                struct.pack_into("H", contents, table + 2 * i, _UNVERSIONED)
                symbols.add(symbol.name)
    path.write_bytes(contents)
    return symbols
