"""Gives an installed tree its own copies of the libraries that it loads.

A host may have any of them loaded already, in another version, or load it later. So the copies get
names that nothing else has. The C++ library is the exception: a process must have only one.
"""

import argparse
import os
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable
from elftools.elf.sections import SymbolTableSection

RUNTIME = "lib/snug/runtime"
CXX_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6")
OPENMP = "libomp.so"
ALIASES = {"libgomp.so.1": OPENMP}  # conda-forge's oneDNN asks for GNU's, and gets LLVM's
PREFIX = "libsnug-"


def private_name(name: str) -> str:
    name = ALIASES.get(name, name)
    return name if name in CXX_LIBRARIES else PREFIX + name.removeprefix("lib")


def public_name(name: str) -> str:
    return name.replace(PREFIX, "lib", 1)


def patchelf(file: Path, *words: str | Path) -> None:
    subprocess.run(["patchelf", *words, file], check=True)


def needed_by(file: Path) -> list[str]:
    with file.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".dynamic")
        assert isinstance(section, DynamicSection)
        return [tag.needed for tag in section.iter_tags("DT_NEEDED")]


def symbols_of(file: Path) -> dict[str, bool]:
    """Each dynamic symbol, and whether the file defines it."""
    with file.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".dynsym")
        assert isinstance(section, SymbolTableSection)
        return {each.name: isinstance(each["st_shndx"], int) for each in section.iter_symbols()}


def rename_symbols(file: Path, names: dict[str, str]) -> None:
    with tempfile.NamedTemporaryFile("w") as table:
        print(
            "".join(f"{old} {new}\n" for old, new in names.items()), end="", file=table, flush=True
        )
        patchelf(file, "--rename-dynamic-symbols", table.name)


def replace_in_section(file: Path, name: str, old: bytes, new: bytes) -> None:
    with file.open("r+b") as stream:
        section = ELFFile(stream).get_section_by_name(name)
        assert len(old) == len(new)
        if section is not None and old in section.data():
            stream.seek(section["sh_offset"] + section.data().index(old))
            stream.write(new)


def allow_any_x86_64(file: Path) -> None:
    """The sysroot's start-up code is marked as x86-64-v2, though it uses nothing of that level."""
    isa_needed, baseline, v2 = 0xC0008002, 1, 2
    notes = (struct.pack("<III", isa_needed, 4, levels) for levels in (baseline | v2, baseline))
    replace_in_section(file, ".note.gnu.property", *notes)


def allow_older_cxx_library(file: Path) -> None:
    """GCC 14's name for std::terminate is all that conda-forge's builds need beyond GCC 11."""
    symbol, needed, enough = "__cxa_call_terminate", b"CXXABI_1.3.15", b"CXXABI_1.3.13"
    if symbols_of(file).get(symbol) is not False:
        return
    hashes = (struct.pack("<I", ELFHashTable.elf_hash(each)) for each in (needed, enough))
    replace_in_section(file, ".gnu.version_r", *hashes)
    replace_in_section(file, ".dynstr", needed, enough)
    patchelf(file, "--clear-symbol-version", symbol)
    rename_symbols(file, {symbol: "_ZSt9terminatev"})


def link_to_bundle(file: Path, runtime: Path) -> None:
    """It then looks there alone, and no longer where the build found those libraries."""
    for name in needed_by(file):
        if private_name(name) != name and (runtime / private_name(name)).exists():
            patchelf(file, "--replace-needed", name, private_name(name))
    relative = os.path.relpath(runtime, file.parent)
    patchelf(file, "--force-rpath", "--set-rpath", f"$ORIGIN/{relative}")


def bundle(runtime: Path, libraries: Iterable[Path], binaries: Iterable[Path]) -> None:
    runtime.mkdir(parents=True, exist_ok=True)
    copies = {runtime / private_name(library.name): library for library in libraries}
    for copy, library in copies.items():
        copy.unlink(missing_ok=True)  # a running program may have it mapped
        shutil.copy(library, copy)
    private = [copy for copy in copies if copy.name not in CXX_LIBRARIES]
    for copy in private:
        allow_older_cxx_library(copy)
        patchelf(copy, "--set-soname", copy.name)

    # PyTorch makes its OpenMP's symbols global, and they would take the place of these. And LLVM's
    # OpenMP aborts if another has registered under the same name, since symbols might then mix.
    openmp = runtime / private_name(OPENMP)
    of_openmp = set()
    if openmp in copies:
        of_openmp = {name for name, is_defined in symbols_of(openmp).items() if is_defined}
        replace_in_section(openmp, ".rodata", b"__KMP_REGISTERED_LIB_%", b"__SNUG_OWN_OPENMP_LIB%")
    for file in [*private, *binaries]:
        shared = [name for name in symbols_of(file) if name in of_openmp or "dnnl" in name]
        if shared:
            rename_symbols(file, {name: f"snug.{name}" for name in shared})
        allow_any_x86_64(file)
        link_to_bundle(file, runtime)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--libraries", type=Path, nargs="+", required=True)
    parser.add_argument("--binaries", type=Path, nargs="+", required=True)
    given = parser.parse_args()
    files = [file for file in given.binaries if not file.is_symlink()]
    bundle(given.prefix / RUNTIME, given.libraries, files)
