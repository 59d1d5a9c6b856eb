module;
#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <cstddef>
#include <format>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

module snug.streams;

namespace snug::data {
namespace {

namespace json = boost::json;

/// Hands Boost's events on to a JsonHandler.
class Adapter {
 public:
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  explicit Adapter(JsonHandler& handler) : handler_(&handler) {}

  bool on_key_part(std::string_view part, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_key, part, false);
  }
  bool on_key(std::string_view part, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_key, part, true);
  }
  bool on_string_part(std::string_view part, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_string, part, false);
  }
  bool on_string(std::string_view part, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_string, part, true);
  }
  bool on_object_begin(auto&&... /*rest*/) const {
    return call(&JsonHandler::on_open, JsonKind::Object);
  }
  bool on_array_begin(auto&&... /*rest*/) const {
    return call(&JsonHandler::on_open, JsonKind::Array);
  }
  bool on_object_end(auto&&... /*rest*/) const { return call(&JsonHandler::on_close); }
  bool on_array_end(auto&&... /*rest*/) const { return call(&JsonHandler::on_close); }
  bool on_int64(auto value, std::string_view /*text*/, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_integer, value);
  }
  bool on_uint64(auto value, std::string_view text, auto&&... /*rest*/) const {
    return on_double(static_cast<double>(value), text);
  }
  bool on_double(auto value, std::string_view /*text*/, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_scalar, JsonKind::Number, value);
  }
  bool on_bool(bool value, auto&&... /*rest*/) const {
    return call(&JsonHandler::on_scalar, JsonKind::Bool, value ? 1.0 : 0.0);
  }
  bool on_null(auto&&... /*rest*/) const {
    return call(&JsonHandler::on_scalar, JsonKind::Null, 0.0);
  }
  static bool on_number_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_comment_part(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_comment(std::string_view /*part*/, auto&&... /*rest*/) { return true; }
  static bool on_document_begin(auto&&... /*rest*/) { return true; }
  static bool on_document_end(auto&&... /*rest*/) { return true; }

 private:
  bool call(auto event, auto... arguments) const {
    (handler_->*event)(arguments...);
    return true;
  }

  JsonHandler* handler_;
};

class Counter final : public JsonHandler {
 public:
  explicit Counter(Index most) : most_(most) {}

  void on_key(std::string_view /*part*/, bool /*last*/) override {}
  void on_string(std::string_view /*part*/, bool last) override { count(last ? 1 : 0); }
  void on_scalar(JsonKind /*kind*/, double /*number*/) override { count(1); }
  void on_open(JsonKind /*kind*/) override { count(1); }
  void on_close() override {}

 private:
  void count(Index more) {
    values_ += more;
    if (values_ > most_) throw InputError(std::format("it has more than {} values", most_));
  }

  Index most_;
  Index values_ = 0;
};

json::parse_options options_of(const JsonDialect& dialect) {
  json::parse_options options;
  options.max_depth = dialect.most_depth;
  options.allow_comments = options.allow_trailing_commas = dialect.comments;
  options.allow_infinity_and_nan = dialect.non_finite;
  return options;
}

JsonError::Cause cause_of(const boost::system::error_code& error, std::string_view rest) {
  using enum JsonError::Cause;
  if (error == json::error::incomplete) return Incomplete;
  if (error == json::error::extra_data) return TextAfterEnd;
  return !rest.empty() && static_cast<unsigned char>(rest[0]) >= 0x80 ? Encoding : Syntax;
}

}  // namespace

struct JsonParser::Boost : json::basic_parser<Adapter> {
  using basic_parser::basic_parser;
};

JsonParser::JsonParser(JsonHandler& handler, const JsonDialect& dialect)
    : handler_(handler), boost_(std::make_unique<Boost>(options_of(dialect), handler)) {}

JsonParser::~JsonParser() = default;

// The piece is cut at each string's quotes, so that what is ignored never reaches the parser.
void JsonParser::write(std::string_view piece) {
  while (!piece.empty()) {
    const std::size_t quote = next_quote(piece);
    if (quote == std::string_view::npos) {
      if (!ignoring_) pass(piece, true);
      return;
    }
    pass(ignoring_ ? piece.substr(quote, 1) : piece.substr(0, quote + 1), true);
    piece.remove_prefix(quote + 1);
    in_string_ = !in_string_;
    ignoring_ = in_string_ && handler_.ignores_text();
  }
}

void JsonParser::finish() {
  pass("", false);
  (*boost_).reset();
}

void JsonParser::read(TextReader text) {
  for (std::string_view piece; !(piece = text.peek()).empty(); text.skip(piece.size()))
    write(piece);
  finish();
}

std::size_t JsonParser::next_quote(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (std::exchange(escaped_, false)) continue;
    if (text[at] == '"') return at;
    escaped_ = in_string_ && text[at] == '\\';
  }
  return std::string_view::npos;
}

void JsonParser::pass(std::string_view text, bool more) {
  boost::system::error_code error;
  const std::size_t used = boost_->write_some(more, text.data(), text.size(), error);
  line_ += std::ranges::count(text.substr(0, used), '\n');
  if (!error && used < text.size()) error = json::error::extra_data;
  if (error) throw JsonError(error.message(), cause_of(error, text.substr(used)), line_);
}

void require_json_values(TextReader text, Index most) {
  Counter counter(most);
  JsonParser(counter, {.most_depth = 32, .comments = true, .non_finite = false})
      .read(std::move(text));
}

}  // namespace snug::data
