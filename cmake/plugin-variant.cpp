// The entry of a plugin's copy for the instruction set SNUG_VARIANT; see snug-add-plugin.cmake.
#include <snug/plugin.h>

using Constructor = void (*)();

// The linker marks the ends of the section of constructors, if there is one.
// NOLINTBEGIN(modernize-avoid-c-arrays): only it knows their length.
[[gnu::weak, gnu::visibility("hidden")]] extern const Constructor first_constructor[] asm(
    "__start_snug_init_" SNUG_VARIANT);
[[gnu::weak, gnu::visibility("hidden")]] extern const Constructor constructors_end[] asm(
    "__stop_snug_init_" SNUG_VARIANT);
// NOLINTEND(modernize-avoid-c-arrays)

const snug_plugin* SNUG_VARIANT_ENTRY(uint32_t host_abi_version) {
  [[maybe_unused]] static const bool constructed = [] {
    for (const Constructor* next = first_constructor; next != constructors_end; ++next) (*next)();
    return true;
  }();
  return snug_plugin_entry(host_abi_version);
}
