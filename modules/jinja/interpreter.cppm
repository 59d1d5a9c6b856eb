// One render: a walk over the tree.
module;
#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja:interpreter;

import :meter;
import :runtime;
import :syntax;
import snug.jinja;

namespace snug::jinja {

/// Named values, within the limits. The names must outlive it.
class Variables {
 public:
  const Value* find(std::string_view name) const;
  void set(std::string_view name, Value value);
  void clear() { values_.clear(); }

 private:
  std::size_t index_of(std::string_view name) const;

  std::vector<std::pair<std::string_view, Value>> values_;
  Charge charge_;
};

/// The variables of the template, of a macro's call, or of one pass of a loop.
struct Scope {
  explicit Scope(Scope* outer = nullptr) : parent(outer) {}

  Scope* parent;
  Variables variables;
  /// Made for the macros that are defined here, so that they can tell when the scope is gone.
  std::shared_ptr<Scope*> handle;
};

/// The one thing that a template can change.
class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Value& name) override;

  Variables members;
  Value first_members;  ///< the dict that it was made from, which owns those names
  bool is_kept = false;
};

/// The variable `loop`. As in Jinja, the loop's condition sees an item only when it is needed.
class Loop final : public Object {
 public:
  using Condition = std::function<bool(const Value&)>;

  using Recursion = std::function<Value(const Value&)>;

  /// The functions may be empty. `depth` counts the recursive calls around it.
  Loop(Value items, Condition condition, Recursion recursion, Index depth);

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& name) override;

  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;

  /// Moves to the next item. None at the end.
  std::optional<Value> next();
  /// Ends the loop, after which the variables of those functions may be gone.
  void finish();

 private:
  const List& known() const { return is_filtered_ ? accepted_.items() : items_.list(); }
  /// Whether there is an item at that index.
  bool reach(Index index);

  Value items_;
  Condition condition_;
  Recursion recursion_;
  Index depth_;
  bool is_filtered_;
  Collector accepted_;
  std::size_t tested_ = 0;
  Index index_ = -1;
};

/// A callable value.
Value function_of(std::function<Value(const Arguments&)> function);

/// Jinja's and Transformers' global functions, but for those that need the interpreter.
Builtin find_global(std::string_view name);
Value format_time(std::chrono::local_seconds time, const Arguments& arguments);

class Interpreter {
 public:
  Interpreter(std::chrono::local_seconds now, const List& watched);
  Interpreter(const Interpreter&) = delete;
  ~Interpreter();

  Rendering render(const Tree& tree, const Dict& variables);

 private:
  /// One level of the walk, while it lives.
  class Nested {
   public:
    Nested(Interpreter& interpreter, int line);
    Nested(const Nested&) = delete;
    ~Nested() { --interpreter_.depth_; }

   private:
    Interpreter& interpreter_;
  };

  /// The pass of the innermost loop.
  struct Pass {
    Value item;
    std::optional<std::size_t> watched;
  };

  Flow run(const Block& block, Scope& scope, Writer& out);
  Flow run(const Print& print, Scope& scope, Writer& out);
  Flow run(const If& choice, Scope& scope, Writer& out);
  Flow run(const For& loop, Scope& scope, Writer& out);
  Flow run(const Set& set, Scope& scope, Writer& out);
  Flow run(const Capture& capture, Scope& scope, Writer& out);
  Flow run(const With& with, Scope& scope, Writer& out);
  Flow run(const Macro& macro, Scope& scope, Writer& out);
  Flow run(const CallBlock& block, Scope& scope, Writer& out);
  static Flow run(Flow flow, Scope& /*scope*/, Writer& /*out*/) { return flow; }
  Flow run_loop(const For& loop, const Value& items, Index depth, Scope& scope, Writer& out);
  Flow run_pass(const Block& body, const Value& item, Scope& scope, Writer& out);

  void assign(const Expression& target, const Value& value, Scope& scope);
  void set_member(const Value& space, std::string_view name, const Value& value);
  Value new_namespace(const Arguments& arguments);
  Value closure(const Macro& macro, Scope& scope);
  Value call(const Macro& macro, Scope& outer, const Arguments& arguments);
  std::optional<std::size_t> position_of(const Value& value) const;

  Value evaluate(const Expression& expression, Scope& scope);
  Value look_up(const Value& name, const Scope& scope);
  Value collection(const Expression& expression, Scope& scope);
  Value access(const Expression& expression, Scope& scope);
  Value binary(const Expression& expression, Scope& scope);
  bool chain(const Expression& expression, Scope& scope);
  /// `unpacked` keeps the dicts that own the names of the arguments.
  Arguments arguments_of(const Expression& call, Scope& scope, Collector& unpacked, Charge& charge);
  /// A Call, a Filter or a Test. A call block gives its `caller`.
  Value invoke(const Expression& expression, Scope& scope, const Value& caller = {});

  Meter meter_;  // first, to outlive the values
  std::chrono::local_seconds now_;
  std::map<const Value::Node*, std::size_t> watched_;
  Writer output_;
  std::vector<Span> spans_;
  Charge spans_charge_;
  Pass pass_;
  Value captured_;
  /// The namespaces that may hold others. To free them from here avoids cycles and deep recursion.
  Collector kept_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace snug::jinja
