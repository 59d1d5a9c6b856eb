// A language model's row as its file has it, before it has a form.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.text:record;

import snug.jinja;
import snug.streams;
import :cells;
import :rows;

namespace snug::data {

/// Those that mean something. A row may have any others.
enum class Key : std::uint8_t {
  Text,
  Instruction,
  Input,
  Output,
  System,
  // Of these, only their presence counts.
  Chosen,
  Rejected,
  Label,
  Anchor,
  Positive,
  // From here on, a value may be a list or an object.
  Prompt,
  Completion,
  Messages,
  Conversations,
  History,
  Tools,
  TemplateArguments,
};
inline constexpr std::array<std::string_view, 17> key_names{"text",
                                                            "instruction",
                                                            "input",
                                                            "output",
                                                            "system",
                                                            "chosen",
                                                            "rejected",
                                                            "label",
                                                            "anchor",
                                                            "positive",
                                                            "prompt",
                                                            "completion",
                                                            "messages",
                                                            "conversations",
                                                            "history",
                                                            "tools",
                                                            "chat_template_kwargs"};

std::optional<Key> key_named(std::string_view name);
/// In quotes.
std::string name_of(Key key);

/// Throws InputError if it is past `largest_conversation`.
void require_conversation_size(Bytes bytes);

class Record final : public Cells {
 public:
  void clear() override;
  Cell* open(std::string_view name) override;
  std::size_t longest_key() const override { return 40; }
  std::string key_of_column(std::string_view name) const override;
  bool expects(std::string_view key) const override { return key_named(key).has_value(); }

  /// Throws InputError unless the keys tell one form, and no other job.
  RowForm form() const;
  /// A null is absent, and so is an empty cell of a CSV file.
  bool has(Key key) const;
  /// Empty if it is absent. Throws InputError if it is no string.
  LongText text(Key key) const;
  /// A list or an object, also one that a string spells. Undefined if it is absent or empty text.
  jinja::Value tree(Key key);
  /// Whether a prompt or a completion is a list of messages.
  bool has_messages(Key key);

 private:
  const Cell& cell(Key key) const { return cells_.at(static_cast<std::size_t>(key)); }
  std::vector<RowForm> forms(bool counts_empty) const;
  std::string listed_keys() const;

  std::array<Cell, key_names.size()> cells_;
  std::vector<std::string> names_;  ///< the first few, for a message
};

}  // namespace snug::data
