// The lists and objects of a row, as the values that a template takes.
module;
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

module snug.text:tree;

import snug.jinja;
import snug.streams;

namespace snug::data {

/// Takes the events of one value. It adds their size to `bytes`, and past `largest_conversation`
/// keeps nothing more.
class TreeBuilder final : public JsonHandler {
 public:
  explicit TreeBuilder(Bytes& bytes) : bytes_(bytes) {}

  void on_key(std::string_view part, bool last) override;
  void on_string(std::string_view part, bool last) override;
  void on_scalar(JsonKind kind, double number) override;
  void on_integer(std::int64_t number) override { add(number); }
  void on_open(JsonKind kind) override;
  void on_close() override;
  bool ignores_text() const override;

  jinja::Value result;

 private:
  struct Open {
    bool is_object;
    jinja::List items;
    jinja::Dict members;
  };

  bool admits(Bytes more);
  void add(jinja::Value value);

  Bytes& bytes_;
  std::vector<Open> open_;
  std::string text_;
};

/// From JSON, or from how Python prints lists and dicts, which is what pandas puts in a CSV file.
jinja::Value parse_tree(std::string_view text, Bytes& bytes);

}  // namespace snug::data
