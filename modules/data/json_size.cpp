module;
#include <boost/json/basic_parser_impl.hpp>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

module snug.data;

import :json_size;

namespace snug::data {
namespace {

namespace json = boost::json;

/// Takes the events of Boost.JSON's parser.
struct Counter {
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  Index values = 0;

  bool on_object_begin(auto&&... /*rest*/) { return ++values > 0; }
  bool on_array_begin(auto&&... /*rest*/) { return ++values > 0; }
  bool on_string(std::string_view /*part*/, auto&&... /*rest*/) { return ++values > 0; }
  bool on_int64(auto /*value*/, std::string_view /*text*/, auto&&... /*rest*/) {
    return ++values > 0;
  }
  bool on_uint64(auto /*value*/, std::string_view /*text*/, auto&&... /*rest*/) {
    return ++values > 0;
  }
  bool on_double(auto /*value*/, std::string_view /*text*/, auto&&... /*rest*/) {
    return ++values > 0;
  }
  bool on_bool(auto&&... /*rest*/) { return ++values > 0; }
  bool on_null(auto&&... /*rest*/) { return ++values > 0; }
  static bool on_object_end(auto&&... /*rest*/) { return true; }
  static bool on_array_end(auto&&... /*rest*/) { return true; }
  static bool on_key_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_key(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_string_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_number_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_comment_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_comment(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_document_begin(auto&&... /*rest*/) { return true; }
  static bool on_document_end(auto&&... /*rest*/) { return true; }
};

}  // namespace

bool has_more_values(TextReader text, Index most) {
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  options.numbers = json::number_precision::none;
  json::basic_parser<Counter> parser(options);
  for (bool more = true; more && parser.handler().values <= most;) {
    const std::string_view piece = text.peek();
    more = !piece.empty();
    boost::system::error_code error;
    const std::size_t used = parser.write_some(more, piece.data(), piece.size(), error);
    if (!error && used < piece.size()) error = json::error::extra_data;
    if (error) throw InputError(error.message());
    text.skip(used);
  }
  return parser.handler().values > most;
}

}  // namespace snug::data
