#include "imports.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace snug_torch {
namespace {

struct Library {
  std::string_view name;
  Elf64_Addr base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment(Elf64_Word type) const {
    for (const Elf64_Phdr& each : segments)
      if (each.p_type == type) return &each;
    return nullptr;
  }

  /// Of its dynamic section; 0 if it has no such entry.
  Elf64_Xword entry(Elf64_Sxword tag) const {
    const auto* each = std::bit_cast<const Elf64_Dyn*>(base + segment(PT_DYNAMIC)->p_vaddr);
    for (; each->d_tag != DT_NULL; ++each)
      if (each->d_tag == tag) return each->d_un.d_val;
    return 0;
  }

  /// Some loaders leave these addresses relative.
  template <class Item>
  const Item* table(Elf64_Sxword tag) const {
    const Elf64_Addr address = entry(tag);
    return std::bit_cast<const Item*>(address < base ? base + address : address);
  }
};

Library loaded(std::string_view name) {
  Library library{.name = name};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
        Library& wanted = *static_cast<Library*>(data);
        const std::string_view path = info->dlpi_name;
        if (path.substr(path.rfind('/') + 1) != wanted.name) return 0;
        wanted.base = info->dlpi_addr;
        wanted.segments = {info->dlpi_phdr, info->dlpi_phnum};
        return 1;
      },
      &library);
  return library;
}

/// Where the loader has put the symbol's address.
std::vector<Elf64_Addr> slots_of(const Library& library, std::string_view symbol) {
  const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = library.table<char>(DT_STRTAB);
  std::vector<Elf64_Addr> slots;
  const auto search = [&](Elf64_Sxword table, Elf64_Sxword bytes) {
    const std::size_t count = library.entry(bytes) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& each : std::span(library.table<Elf64_Rela>(table), count)) {
      const Elf64_Sym& found = symbols[ELF64_R_SYM(each.r_info)];
      if (found.st_shndx == SHN_UNDEF && names + found.st_name == symbol)
        slots.push_back(library.base + each.r_offset);
    }
  };
  search(DT_RELA, DT_RELASZ);
  if (library.entry(DT_PLTREL) == DT_RELA) search(DT_JMPREL, DT_PLTRELSZ);
  return slots;
}

bool write(const Library& library, Elf64_Addr slot, void* value) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto page_of = [&](Elf64_Addr address) { return address - address % page_bytes; };
  const Elf64_Phdr* sealed = library.segment(PT_GNU_RELRO);
  const bool is_sealed = sealed != nullptr && slot >= page_of(library.base + sealed->p_vaddr) &&
                         slot < page_of(library.base + sealed->p_vaddr + sealed->p_memsz);
  void* page = std::bit_cast<void*>(page_of(slot));
  if (is_sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*std::bit_cast<void**>(slot)).store(value);  // other threads may be calling it
  if (is_sealed) mprotect(page, page_bytes, PROT_READ);
  return true;
}

void keep_loaded(const void* function) {
  if (Dl_info owner; dladdr(function, &owner) != 0)
    dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace

bool redirect_import(std::string_view library, std::string_view symbol, void* replacement) {
  const Library found = loaded(library);
  if (found.segment(PT_DYNAMIC) == nullptr) return false;
  keep_loaded(replacement);
  const std::vector<Elf64_Addr> slots = slots_of(found, symbol);
  for (const Elf64_Addr slot : slots)
    if (!write(found, slot, replacement)) return false;
  return !slots.empty();
}

}  // namespace snug_torch
