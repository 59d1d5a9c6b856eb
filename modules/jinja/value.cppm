module;
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.jinja:value;

export namespace snug::jinja {

enum class ValueKind : std::uint8_t {
  Undefined,
  None,
  Bool,
  Integer,
  Float,
  String,
  List,
  Dict,
  Object
};

class Value;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<std::string, Value>>;
/// A dict whose keys need not be strings.
using Pairs = std::vector<std::pair<Value, Value>>;

/// An immutable Python value. Copies share their contents.
class Value {
 public:
  using Kind = ValueKind;
  /// Python's other types of string and list, which only a template makes.
  enum class Form : std::uint8_t { Plain, Markup, Tuple, Range, View, Generator };

  /// The shared contents of a string, a list, a dict or an object.
  struct Node {
    virtual ~Node() = default;
    int height = 0;             ///< how many lists and dicts are nested in it
    bool holds_object = false;  ///< or is one
  };

  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::None) {}
  Value(bool flag) : kind_(Kind::Bool), integer_(flag ? 1 : 0) {}
  Value(std::integral auto integer)
      : kind_(Kind::Integer), integer_(static_cast<std::int64_t>(integer)) {}
  Value(double real);
  Value(std::string text, Form form = Form::Plain);
  Value(const char* text) : Value(std::string(text)) {}
  explicit Value(std::string_view text) : Value(std::string(text)) {}
  /// These throw InputError past `limits::height`. A repeated key keeps its first place and its
  /// last value, as in Python.
  Value(List items, Form form = Form::Plain);
  Value(Dict members);
  explicit Value(Pairs members);
  Value(Kind kind, std::shared_ptr<Node> node) : kind_(kind), node_(std::move(node)) {}

  /// An undefined value that messages call by `name`, which is a string.
  static Value undefined(const Value& name) { return {Kind::Undefined, name.node_}; }

  Kind kind() const { return kind_; }
  Form form() const { return form_; }
  bool is_undefined() const { return kind_ == Kind::Undefined; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_string() const { return kind_ == Kind::String; }
  bool is_list() const { return kind_ == Kind::List; }
  bool is_dict() const { return kind_ == Kind::Dict; }
  /// As in Python, a bool is an integer, and both are numbers.
  bool is_integer() const { return kind_ == Kind::Bool || kind_ == Kind::Integer; }
  bool is_number() const { return is_integer() || kind_ == Kind::Float; }
  bool is_true() const;

  /// These throw InputError for a value of another kind.
  std::int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const List& list() const;
  const Pairs& pairs() const;

  /// A dict's member. Undefined if there is none, or if this is no dict.
  const Value& operator[](std::string_view key) const;
  /// Python's ==.
  bool operator==(const Value& other) const;

  /// Python's name for its type.
  std::string_view type_name() const;
  /// Throws InputError, which says that it is undefined or that it is not `wanted`.
  [[noreturn]] void refuse(std::string_view wanted) const;
  bool holds_object() const { return node_ != nullptr && node_->holds_object; }
  /// The same for all copies. Null for none and for numbers.
  Node* node() const { return node_.get(); }

 private:
  Kind kind_ = Kind::Undefined;
  Form form_ = Form::Plain;
  std::int64_t integer_ = 0;  ///< or the bits of a float
  std::shared_ptr<Node> node_;
};

}  // namespace snug::jinja
