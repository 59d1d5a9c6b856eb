// A template's tokens and its tree.
module;
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.jinja:syntax;

import :runtime;
import snug.jinja;

namespace snug::jinja {

struct Token {
  enum class Type : std::uint8_t { Text, PrintOpen, BlockOpen, Close, Name, Symbol, Literal, End };

  Type type = Type::End;
  int line = 1;
  Value value;  ///< a literal's value, and any other's text
};

/// White space is already removed where the tags say so. The last token is the End.
std::vector<Token> tokenize(std::string_view source);

[[noreturn]] void refuse_at(int line, std::string_view why);

struct Expression {
  enum class Type : std::uint8_t {
    Literal,
    Name,
    List,
    Tuple,
    Dict,       ///< keys and values in turn
    Attribute,  ///< the owner
    Item,       ///< the owner and the key
    Slice,      ///< the owner, the start, the stop and the step
    Call,       ///< the function, then the arguments; so also the next two, with their subject
    Filter,
    Test,
    Keyword,   ///< an argument with a name
    Unpacked,  ///< the arguments after *, or if its value is true after **
    Not,
    Sign,
    Binary,
    Chain,  ///< an operand, then the Comparisons of each with the next
    Comparison,
    And,
    Or,
    Conditional,  ///< the value, the condition, and the other value
    Captured,     ///< the text of a block, as the subject of its filters
  };

  Type type = Type::Literal;
  Operator operation = Operator::Add;
  std::int16_t height = 0;
  int line = 0;
  Value value;  ///< a literal's value, and any other's name
  std::vector<Expression> operands;
};

struct Statement;
using Block = std::vector<Statement>;

struct Print {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;
};

struct For {
  Expression target;
  Expression items;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
  bool is_recursive = false;
};

struct Set {
  Expression target;
  Expression value;
};

/// A set block, or with no target a filter block.
struct Capture {
  std::optional<Expression> target;
  Expression filters;
  Block body;
};

/// A block with variables of its own: with, and Transformers' generation.
struct With {
  std::vector<Set> variables;
  Block body;
};

struct Macro {
  Value name;
  std::vector<Set> parameters;  ///< each with its default
  Block body;
  /// A body that names varargs or kwargs gets the arguments that no parameter takes.
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

bool has_parameter(const Macro& macro, std::string_view name);

struct CallBlock {
  Expression call;
  Macro caller;
};

enum class Flow : std::uint8_t { Next, Break, Continue };

struct Statement {
  int line = 0;
  std::variant<Print, If, For, Set, Capture, With, Macro, CallBlock, Flow> action;
};

struct Tree {
  Block body;
  bool reads_time = false;
};

Tree parse(std::string_view source);

}  // namespace snug::jinja
