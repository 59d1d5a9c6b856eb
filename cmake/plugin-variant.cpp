// The entry of a plugin's copy for the instruction set SNUG_VARIANT; see snug-add-plugin.cmake.
#include <snug/plugin.h>

#define SNUG_JOIN_TOKENS(left, right) left##right
#define SNUG_JOIN(left, right) SNUG_JOIN_TOKENS(left, right)

using Constructor = void (*)();

// The linker marks the ends of the section, if there is one.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] const Constructor
    SNUG_JOIN(__start_snug_init_, SNUG_VARIANT)[], SNUG_JOIN(__stop_snug_init_, SNUG_VARIANT)[];

const snug_plugin* SNUG_JOIN(snug_plugin_entry_, SNUG_VARIANT)(uint32_t host_abi_version) {
  [[maybe_unused]] static const bool constructed = [] {
    for (const Constructor* next = SNUG_JOIN(__start_snug_init_, SNUG_VARIANT);
         next != SNUG_JOIN(__stop_snug_init_, SNUG_VARIANT); ++next)
      (*next)();
    return true;
  }();
  return snug_plugin_entry(host_abi_version);
}
