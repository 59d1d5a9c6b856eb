// The host's data in the shapes of the C ABI.
module;
#include <snug/plugin.h>

#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

module snug.plugins:abi;

import snug.schedule;
import snug.plugins;

namespace snug {

inline const snug_plugin& entry_of(const Plugin& plugin) {
  return *static_cast<const snug_plugin*>(plugin.entry.get());
}

/// An optimizer with its entry, for an instruction set that the processor has.
Plugin loaded_for(Plugin optimizer, Isa isa);

/// "integer", "list" and so on; empty for a number that is no type.
std::string_view type_name(std::uint32_t type);

/// Throws InputError, naming the plugin, unless the status is one of an ordinary answer.
void check_status(const Plugin& plugin, snug_status status, const std::string& explanation);

/// The host's end of a call that is no plan's, and so has no answer but SNUG_OK.
struct Explanation {
  std::string text;

  template <class Call>
  Call addressed(Call call) {
    call.size = sizeof(Call);
    call.host = this;
    call.explain = [](void* host, const char* message) noexcept {
      static_cast<Explanation*>(host)->text = message ? message : "";
    };
    return call;
  }

  void check(const Plugin& plugin, snug_status status) const {
    const bool no_plan = status == SNUG_INFEASIBLE || status == SNUG_NONE_FOUND;
    check_status(plugin, no_plan ? snug_status{SNUG_INTERNAL_ERROR} : status, text);
  }
};

/// Makes a call into a plugin, which `who` names. One that breaks the ABI's rule and throws gets an
/// InputError, made while the code of its exception is still loaded.
template <class Function, class... Arguments>
auto call(const std::string& who, Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (const std::exception& error) {
    throw InputError("plugin \"" + who + "\" threw an exception: " + error.what());
  } catch (...) {
    throw InputError("plugin \"" + who + "\" threw an exception of an unknown type");
  }
}

/// A plugin's options, checked against what it declares and completed with its defaults.
class AbiOptions {
 public:
  AbiOptions(const Plugin& plugin, std::string_view text);
  AbiOptions(const AbiOptions&) = delete;

  const snug_value* get() const { return root_; }

 private:
  template <class Json>
  const snug_value* convert(const Json& source, std::string_view key);

  // Deques, because the values point into them as they grow.
  std::deque<snug_value> values_;
  std::deque<std::string> strings_;
  std::deque<std::vector<const snug_value*>> lists_;
  const snug_value* root_ = nullptr;
};

}  // namespace snug
