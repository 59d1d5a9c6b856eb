module;
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :interpreter;
import :meter;
import :runtime;

namespace snug::jinja {
namespace {

constexpr std::size_t longest_range = 100000;  // as in Jinja's sandbox

Value range(const Value& /*name*/, const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const bool has_start = arguments.positional.size() > 1;
  const Index stop = (has_start ? second : first).integer();
  const Index step = arguments.positional.size() > 2 ? third.integer() : 1;
  if (step == 0) throw InputError("a range's step must not be zero");
  Collector all;
  for (Index at = has_start ? first.integer() : 0; step > 0 ? at < stop : at > stop;) {
    if (all.items().size() == longest_range)
      throw InputError(std::format("a range has more than {} items", longest_range));
    all.add(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return all.take(Form::Range);
}

Value dict(const Value& /*name*/, const Arguments& arguments) { return dict_of(arguments); }

Value raise_exception(const Value& /*name*/, const Arguments& arguments) {
  const auto [message] = arguments.bind("message");
  throw InputError(std::format("the template says: {:.1000}", text_of(message).string()));
}

Value unsupported(const Value& name, const Arguments& /*arguments*/) {
  throw InputError(std::format("the function '{}' is not supported", name.string()));
}

}  // namespace

Builtin find_global(std::string_view name) {
  if (name == "range") return range;
  if (name == "dict") return dict;
  if (name == "raise_exception") return raise_exception;
  return name == "cycler" || name == "joiner" || name == "lipsum" ? unsupported : nullptr;
}

void set_member(Pairs& members, const Value& key, const Value& value) {
  if (key.is_dict() || (key.is_list() && key.form() != Form::Tuple)) key.refuse("a key");
  const auto found = std::ranges::find(members, key, &Pairs::value_type::first);
  if (found == members.end())
    members.emplace_back(key, value);
  else
    found->second = value;
}

Value dict_of(const Arguments& arguments) {
  Pairs members;
  const auto [source] = Arguments{arguments.positional}.bind("source");
  if (source.is_dict()) {
    members = source.pairs();
  } else {
    const Value items = items_of(source);
    for (const Value& item : items.list()) {
      if (item.list().size() != 2) throw InputError("a dict is made of pairs");
      set_member(members, item.list()[0], item.list()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_member(members, Value(name), value);
  return Value(std::move(members));
}

Value format_time(std::chrono::local_seconds time, const Arguments& arguments) {
  const auto [format] = arguments.bind("format");
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm parts{};
  if (!gmtime_r(&seconds, &parts)) throw InputError("the time is out of range");
  Writer out;
  for (std::string_view rest = format.string(); !rest.empty();) {
    // A directive is a percent sign, perhaps a flag, and a letter.
    const std::size_t size = rest[0] == '%' ? rest.substr(0, 3).find_first_not_of("-_0^#", 1) : 0;
    const std::string directive(rest.substr(0, size == std::string_view::npos ? 1 : size + 1));
    rest.remove_prefix(directive.size());
    std::array<char, 128> text{};
    if (directive.size() == 1)
      out << directive;
    else if (directive == "%f")
      out << "000000";
    else if (directive != "%z" && directive != "%Z")  // Python's time has no zone
      out << std::string_view(text.data(),
                              std::strftime(text.data(), text.size(), directive.c_str(), &parts));
    spend(8);
  }
  return out.take();
}

}  // namespace snug::jinja
