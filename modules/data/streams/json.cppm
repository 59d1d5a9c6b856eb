// JSON as a stream of events, in bounded memory. Boost.JSON's event parser is slow to compile, so
// all readers share this one instance of it.
module;
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

export module snug.streams:json;

import snug.textio;

export namespace snug::data {

enum class JsonKind { Null, Bool, Number, String, Array, Object };

/// What a handler throws passes through the parser.
class JsonHandler {
 public:
  virtual ~JsonHandler() = default;

  /// Keys and strings come in parts.
  virtual void on_key(std::string_view part, bool last) = 0;
  virtual void on_string(std::string_view part, bool last) = 0;
  /// Null, a number, or a boolean as 0 or 1.
  virtual void on_scalar(JsonKind kind, double number) = 0;
  /// A number without a fraction or an exponent.
  virtual void on_integer(std::int64_t number) {
    on_scalar(JsonKind::Number, static_cast<double>(number));
  }
  virtual void on_open(JsonKind kind) = 0;
  virtual void on_close() = 0;

  /// Whether the key or string that starts now is of no use. It then comes empty and unchecked, so
  /// no flaw in it does harm.
  virtual bool ignores_text() const { return false; }
};

struct JsonDialect {
  std::size_t most_depth = 256;
  bool comments = false;   ///< and trailing commas
  bool non_finite = true;  ///< NaN and Infinity, which Python writes
};

/// Its message is Boost's few words on the fault.
class JsonError : public InputError {
 public:
  enum class Cause { Syntax, Encoding, Incomplete, TextAfterEnd };

  JsonError(const std::string& message, Cause why, Index where)
      : InputError(message), cause(why), line(where) {}

  Cause cause;
  Index line;
};

class JsonParser {
 public:
  JsonParser(JsonHandler& handler, const JsonDialect& dialect);
  JsonParser(const JsonParser&) = delete;
  ~JsonParser();

  /// Takes the next piece of a document. Throws JsonError, and is then of no more use.
  void write(std::string_view piece);
  /// Ends the document. The next piece starts another.
  void finish();
  /// Takes a whole document.
  void read(TextReader text);

 private:
  struct Boost;

  std::size_t next_quote(std::string_view text);
  void pass(std::string_view text, bool more);

  JsonHandler& handler_;
  std::unique_ptr<Boost> boost_;
  Index line_ = 1;
  bool in_string_ = false;
  bool escaped_ = false;  ///< the last piece ended with a backslash
  bool ignoring_ = false;
};

/// A tree takes many times the memory of its text, so this counts the values first, in bounded
/// memory. Throws InputError if there are more than `most`, and JsonError if the text is no JSON.
void require_json_values(TextReader text, Index most);

}  // namespace snug::data
