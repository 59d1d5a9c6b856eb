module;
#include <chrono>
#include <cstddef>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.jinja;

import :interpreter;
import :meter;
import :runtime;
import :syntax;

namespace snug::jinja {

Template::Template(std::string_view source) : tree_(std::make_shared<const Tree>(parse(source))) {}

bool Template::reads_time() const { return tree_->reads_time; }

Rendering Template::render(const Dict& variables, std::chrono::local_seconds now,
                           const List& watched) const {
  return Interpreter(now, watched).render(*tree_, variables);
}

Interpreter::Interpreter(std::chrono::local_seconds now, const List& watched) : now_(now) {
  for (std::size_t at = 0; at < watched.size(); ++at)
    if (watched[at].node()) watched_.emplace(watched[at].node(), at);
}

Interpreter::~Interpreter() {
  for (const Value& kept : kept_.items()) {
    auto& space = static_cast<Namespace&>(*kept.node());
    space.members.clear();
    space.first_members = {};
  }
}

Interpreter::Nested::Nested(Interpreter& interpreter, int line) : interpreter_(interpreter) {
  interpreter.line_ = line;
  spend();
  if (++interpreter.depth_ > limits::depth)
    throw InputError(std::format("macros and blocks are nested more than {} deep", limits::depth));
}

Rendering Interpreter::render(const Tree& tree, const Dict& variables) {
  try {
    Scope scope;
    for (const auto& [name, value] : variables) scope.variables.set(name, value);
    run(tree.body, scope, output_);
  } catch (const InputError& error) {
    refuse_at(line_, error.what());
  }
  return {output_.take(), std::move(spans_)};
}

Flow Interpreter::run(const Block& block, Scope& scope, Writer& out) {
  for (const Statement& statement : block) {
    const Nested nested(*this, statement.line);
    const Flow flow = std::visit([&](const auto& action) { return this->run(action, scope, out); },
                                 statement.action);
    if (flow != Flow::Next) return flow;
  }
  return Flow::Next;
}

Flow Interpreter::run(const Print& print, Scope& scope, Writer& out) {
  write_text(out, evaluate(print.value, scope));
  return Flow::Next;
}

Flow Interpreter::run(const If& choice, Scope& scope, Writer& out) {
  for (const If::Branch& branch : choice.branches)
    if (evaluate(branch.condition, scope).is_true()) return run(branch.body, scope, out);
  return Flow::Next;
}

Flow Interpreter::run(const For& loop, Scope& scope, Writer& out) {
  return run_loop(loop, evaluate(loop.items, scope), 0, scope, out);
}

Flow Interpreter::run_loop(const For& loop, const Value& items, Index depth, Scope& scope,
                           Writer& out) {
  Loop::Recursion recursion;
  if (loop.is_recursive)
    recursion = [&](const Value& children) {
      Writer text;
      run_loop(loop, children, depth + 1, scope, text);
      return Value(text.take());
    };
  Loop::Condition condition;
  if (loop.condition)
    condition = [&](const Value& item) {
      Scope inner(&scope);
      assign(loop.target, item, inner);
      return evaluate(*loop.condition, inner).is_true();
    };
  const auto state = std::make_shared<Loop>(items_of(items), condition, recursion, depth);
  bool has_finished_a_pass = false;
  while (const std::optional<Value> item = state->next()) {
    Scope inner(&scope);
    inner.variables.set("loop", {Kind::Object, state});
    assign(loop.target, *item, inner);
    const Flow flow = run_pass(loop.body, *item, inner, out);
    if (flow == Flow::Break) break;
    has_finished_a_pass = has_finished_a_pass || flow == Flow::Next;
  }
  state->finish();
  // Jinja runs the else block also if every pass left by break or continue.
  Scope inner(&scope);
  return has_finished_a_pass ? Flow::Next : run(loop.otherwise, inner, out);
}

Flow Interpreter::run_pass(const Block& body, const Value& item, Scope& scope, Writer& out) {
  const std::size_t begin = out.size();
  Pass outer = std::exchange(pass_, {item, position_of(item)});
  const Flow flow = run(body, scope, out);
  if (pass_.watched && &out == &output_ && out.size() > begin) {
    spans_charge_.add(3 * sizeof(Span));  // a vector that grows holds its old and new buffers
    spans_.push_back({*pass_.watched, begin, out.size()});
  }
  pass_ = std::move(outer);
  return flow;
}

std::optional<std::size_t> Interpreter::position_of(const Value& value) const {
  if (!value.is_dict()) return std::nullopt;
  for (const auto& member : value.pairs()) {
    spend();
    if (const auto found = watched_.find(member.second.node()); found != watched_.end())
      return found->second;
  }
  return std::nullopt;
}

Flow Interpreter::run(const Set& set, Scope& scope, Writer& /*out*/) {
  assign(set.target, evaluate(set.value, scope), scope);
  return Flow::Next;
}

Flow Interpreter::run(const Capture& capture, Scope& scope, Writer& out) {
  Scope inner(&scope);
  Writer text;
  if (const Flow flow = run(capture.body, inner, text); flow != Flow::Next) return flow;
  // The innermost operand is evaluated first, so no other block can come between.
  captured_ = text.take();
  const Value result = evaluate(capture.filters, inner);
  if (capture.target)
    assign(*capture.target, result, scope);
  else
    write_text(out, result);
  return Flow::Next;
}

Flow Interpreter::run(const With& with, Scope& scope, Writer& out) {
  Scope inner(&scope);
  for (const Set& set : with.variables) assign(set.target, evaluate(set.value, scope), inner);
  return run(with.body, inner, out);
}

Flow Interpreter::run(const Macro& macro, Scope& scope, Writer& /*out*/) {
  scope.variables.set(macro.name.string(), closure(macro, scope));
  return Flow::Next;
}

Flow Interpreter::run(const CallBlock& block, Scope& scope, Writer& out) {
  write_text(out, invoke(block.call, scope, closure(block.caller, scope)));
  return Flow::Next;
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.type == Expression::Type::Name) {
    scope.variables.set(target.value.string(), value);
  } else if (target.type == Expression::Type::Attribute) {
    set_member(evaluate(target.operands[0], scope), target.value.string(), value);
  } else {
    const Nested nested(*this, target.line);
    const Value items = items_of(value);
    if (items.list().size() != target.operands.size())
      throw InputError(std::format("{} values cannot be unpacked into {} names",
                                   items.list().size(), target.operands.size()));
    for (std::size_t at = 0; at < target.operands.size(); ++at)
      assign(target.operands[at], items.list()[at], scope);
  }
}

void Interpreter::set_member(const Value& space, std::string_view name, const Value& value) {
  auto* const owner = dynamic_cast<Namespace*>(object_of(space));
  if (!owner) space.refuse("a namespace");
  if (value.holds_object() && !std::exchange(owner->is_kept, true)) kept_.add(space);
  owner->members.set(name, value);
}

Value Interpreter::new_namespace(const Arguments& arguments) {
  const auto owner = std::make_shared<Namespace>();
  Value space(Kind::Object, owner);
  owner->first_members = dict_of(arguments);
  for (const auto& [name, value] : owner->first_members.pairs())
    set_member(space, name.string(), value);
  return space;
}

Value Interpreter::closure(const Macro& macro, Scope& scope) {
  if (!scope.handle) scope.handle = std::make_shared<Scope*>(&scope);
  return function_of(
      [this, &macro, handle = std::weak_ptr(scope.handle)](const Arguments& arguments) {
        if (handle.expired())
          throw InputError("calling a macro outside the block that defines it is not supported");
        Scope& outer = **handle.lock();
        return call(macro, outer, arguments);
      });
}

Value Interpreter::call(const Macro& macro, Scope& outer, const Arguments& arguments) {
  const std::vector<Set>& parameters = macro.parameters;
  Scope scope(&outer);
  Collector varargs;
  for (std::size_t at = 0; at < arguments.positional.size(); ++at) {
    if (at < parameters.size())
      assign(parameters[at].target, arguments.positional[at], scope);
    else
      varargs.add(arguments.positional[at]);
  }
  Arguments kwargs;
  for (const auto& [name, value] : arguments.named) {
    const bool is_known = name == "caller" || has_parameter(macro, name);
    if (is_known && !scope.variables.find(name))
      scope.variables.set(name, value);
    else
      kwargs.named.emplace_back(name, value);
  }
  if ((!macro.takes_varargs && !varargs.items().empty()) ||
      (!macro.takes_kwargs && !kwargs.named.empty()))
    throw InputError(
        std::format("the macro '{}' does not take these arguments", macro.name.string()));
  if (macro.takes_varargs) scope.variables.set("varargs", varargs.take(Form::Tuple));
  if (macro.takes_kwargs) scope.variables.set("kwargs", dict_of(std::exchange(kwargs, {})));
  for (const Set& parameter : parameters)
    if (!scope.variables.find(parameter.target.value.string()))
      assign(parameter.target, evaluate(parameter.value, scope), scope);
  Writer text;
  run(macro.body, scope, text);
  return text.take();
}

}  // namespace snug::jinja
