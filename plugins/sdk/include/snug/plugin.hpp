// What all kinds of plugin share in C++: options, errors and the description. Header-only.
#pragma once

#include <snug/plugin.h>

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace snug::sdk {

/// Throw this to refuse an option's value; any other exception is an internal error.
class BadOptions : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  const char* name;
  std::uint32_t type;
  const char* default_json;  ///< null if the user must give a value
  const char* meaning;
};

inline std::span<const snug_value* const> items(const snug_value& value) {
  return {value.items, value.item_count};
}

/// The member `key` of an object.
inline const snug_value& member(const snug_value& object, std::string_view key) {
  for (const snug_value* item : items(object))
    if (key == item->key) return *item;
  throw BadOptions('"' + std::string(key) + "\" is missing");
}

namespace detail {

/// Runs `body`, and turns an exception into a status and an explanation.
template <class Call, class Body>
snug_status guarded(const Call& call, Body body) noexcept {
  try {
    return body();
  } catch (const BadOptions& error) {
    call.explain(call.host, error.what());
    return SNUG_BAD_OPTIONS;
  } catch (const std::exception& error) {
    call.explain(call.host, error.what());
    return SNUG_INTERNAL_ERROR;
  } catch (...) {
    return SNUG_INTERNAL_ERROR;
  }
}

/// Owns a snug_plugin and its list of options. Make it a static local of the entry.
class Description {
 public:
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  /// What snug_plugin_entry returns.
  const snug_plugin* offer(std::uint32_t host_abi_version) const {
    return host_abi_version >= SNUG_ABI_VERSION ? &plugin_ : nullptr;
  }

 protected:
  template <class Calls>
  Description(const char* name, const char* description, std::initializer_list<Option> options,
              const Calls* calls) {
    for (const Option& option : options)
      options_.push_back(
          {sizeof(snug_option), option.type, option.name, option.default_json, option.meaning});
    for (const snug_option& option : options_) pointers_.push_back(&option);
    plugin_.size = sizeof(snug_plugin);
    plugin_.abi_version = SNUG_ABI_VERSION;
    plugin_.name = name;
    plugin_.description = description;
    plugin_.options = pointers_.data();
    plugin_.option_count = pointers_.size();
    set(calls);
  }
  ~Description() = default;

 private:
  void set(const snug_checkpointing* calls) {
    plugin_.kind = SNUG_CHECKPOINTING;
    plugin_.checkpointing = calls;
  }
  void set(const snug_accumulation* calls) {
    plugin_.kind = SNUG_ACCUMULATION;
    plugin_.accumulation = calls;
  }
  void set(const snug_optimizer* calls) {
    plugin_.kind = SNUG_OPTIMIZER;
    plugin_.optimizer = calls;
  }

  std::vector<snug_option> options_;
  std::vector<const snug_option*> pointers_;
  snug_plugin plugin_{};
};

}  // namespace detail
}  // namespace snug::sdk
