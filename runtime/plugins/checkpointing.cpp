module;
#include <snug/plugin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <format>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

static_assert(static_cast<int>(TensorKind::Input) == SNUG_INPUT &&
              static_cast<int>(TensorKind::Gradient) == SNUG_GRADIENT &&
              static_cast<int>(Phase::Update) == SNUG_UPDATE);

template <class Id>
std::uint32_t index_of(std::optional<Id> id) {
  return id ? static_cast<std::uint32_t>(*id) : SNUG_NO_INDEX;
}

std::uint32_t flag_if(bool condition, std::uint32_t flag) { return condition ? flag : 0; }

template <class T>
std::vector<const T*> pointers_to(const std::vector<T>& items) {
  std::vector<const T*> pointers(items.size());
  std::iota(pointers.begin(), pointers.end(), items.data());
  return pointers;
}

/// A view of a problem, which must outlive it.
class AbiProblem {
 public:
  explicit AbiProblem(const Problem& problem) {
    add_tensors(problem);
    add_ops(problem);
    add_layers(problem);
  }
  AbiProblem(const AbiProblem&) = delete;

  snug_problem view() const {
    return {sizeof(snug_problem), tensor_list_.data(), tensors_.size(), op_list_.data(),
            ops_.size(),          layer_list_.data(),  layers_.size()};
  }

 private:
  void add_tensors(const Problem& problem) {
    tensors_.reserve(problem.tensors.size());
    const auto producer = producers(problem);
    for (const TensorId id : problem.tensors.ids()) {
      const Problem::Tensor& tensor = problem.tensors[id];
      tensors_.push_back({.size = sizeof(snug_tensor),
                          .kind = static_cast<std::uint32_t>(tensor.kind),
                          .name = tensor.name.c_str(),
                          .bytes = static_cast<std::uint64_t>(tensor.bytes),
                          .flags = flag_if(tensor.persistent, SNUG_TENSOR_PERSISTENT) |
                                   flag_if(tensor.result, SNUG_TENSOR_RESULT),
                          .producer = index_of(producer[id]),
                          .replaces = index_of(tensor.replaces)});
    }
    tensor_list_ = pointers_to(tensors_);
  }

  void add_ops(const Problem& problem) {
    for (const OpId id : problem.ops.ids()) {
      const Problem::Op& op = problem.ops[id];
      for (const auto* list : {&op.inputs, &op.outputs})
        for (const TensorId tensor : *list) operands_.push_back(static_cast<std::uint32_t>(tensor));
      for (const InPlace pair : op.in_place) in_place_.push_back({pair.output, pair.input});
    }
    ops_.reserve(problem.ops.size());
    const std::uint32_t* operands = operands_.data();
    const snug_in_place* pairs = in_place_.data();
    for (const OpId id : problem.ops.ids()) {
      const Problem::Op& op = problem.ops[id];
      const bool in_layer = op.phase != Phase::Update && !problem.layers.empty();
      ops_.push_back({.size = sizeof(snug_op),
                      .phase = static_cast<std::uint32_t>(op.phase),
                      .name = op.name.c_str(),
                      .inputs = operands,
                      .input_count = op.inputs.size(),
                      .outputs = operands + op.inputs.size(),
                      .output_count = op.outputs.size(),
                      .in_place = pairs,
                      .in_place_count = op.in_place.size(),
                      .scratch_bytes = static_cast<std::uint64_t>(op.scratch),
                      .cost = op.cost,
                      .flags = flag_if(op.once, SNUG_OP_ONCE),
                      .layer = in_layer ? op.layer : SNUG_NO_INDEX});
      operands += op.inputs.size() + op.outputs.size();
      pairs += op.in_place.size();
    }
    op_list_ = pointers_to(ops_);
  }

  void add_layers(const Problem& problem) {
    const std::vector<ChainLayer> chain = chain_of(problem);
    for (std::size_t i = 0; i < chain.size(); ++i)
      layers_.push_back(
          {.size = sizeof(snug_layer),
           .name = problem.layers[i].name.c_str(),
           .type = problem.layers[i].type.c_str(),
           .forward_cost = chain[i].forward_cost,
           .backward_cost = chain[i].backward_cost,
           .output_bytes = static_cast<std::uint64_t>(chain[i].output_bytes),
           .saved_bytes = static_cast<std::uint64_t>(chain[i].saved_bytes),
           .parameter_count = static_cast<std::uint64_t>(problem.layers[i].parameters)});
    layer_list_ = pointers_to(layers_);
  }

  std::vector<snug_tensor> tensors_;
  std::vector<snug_op> ops_;
  std::vector<snug_layer> layers_;
  std::vector<const snug_tensor*> tensor_list_;
  std::vector<const snug_op*> op_list_;
  std::vector<const snug_layer*> layer_list_;
  std::vector<std::uint32_t> operands_;
  std::vector<snug_in_place> in_place_;
};

Schedule from_graph_actions(const Problem& /*problem*/, std::span<const snug_action> actions) {
  Schedule schedule;
  for (const snug_action& action : actions) {
    if (action.kind != SNUG_RUN_OP) throw InputError("a graph schedule may only run ops");
    schedule.push_back(static_cast<OpId>(action.index));
  }
  return schedule;
}

Schedule from_chain_actions(const Problem& problem, std::span<const snug_action> actions) {
  std::vector<ChainAction> chain;
  for (const auto [kind, layer] : actions) {
    if (kind != SNUG_RUN_FORWARD && kind != SNUG_RUN_BACKWARD)
      throw InputError("a chain schedule may only run layers forward and backward");
    chain.push_back({kind == SNUG_RUN_FORWARD ? Phase::Forward : Phase::Backward, layer});
  }
  return schedule_from_chain(problem, chain);
}

/// The host's end of the callbacks. A fault is kept for later, since none may cross the ABI.
struct Reply {
  const Problem& problem;
  Deadline deadline;
  std::vector<Schedule> schedules;
  std::string explanation;
  std::string fault;
  std::optional<std::vector<std::uint32_t>> kept_layers;

  template <auto Lower, class Item>
  static void receive(void* host, const Item* items, std::uint64_t count) noexcept {
    auto& self = *static_cast<Reply*>(host);
    try {
      if (!items && count > 0) throw InputError("its list is null");
      self.schedules.push_back(Lower(self.problem, std::span(items, count)));
      if constexpr (std::is_same_v<Item, std::uint32_t>)
        self.kept_layers.emplace(items, items + count);
    } catch (const std::exception& error) {
      self.fault = error.what();
    }
  }

  static void explain(void* host, const char* message) noexcept {
    static_cast<Reply*>(host)->explanation = message ? message : "";
  }

  static double seconds_left(void* host) noexcept {
    return static_cast<Reply*>(host)->deadline.seconds_left();
  }
};

}  // namespace

void check_status(const Plugin& plugin, snug_status status, const std::string& explanation) {
  if (status == SNUG_OK || status == SNUG_INFEASIBLE || status == SNUG_NONE_FOUND) return;
  const auto message = [&](const char* what) {
    return std::format(R"(plugin "{}" {}: {})", plugin.name, what,
                       explanation.empty() ? "it gave no reason" : explanation);
  };
  if (status == SNUG_BAD_OPTIONS) throw OptionsRefused(message("refuses to run"));
  throw InputError(message(status == SNUG_CANCELLED ? "was cancelled" : "failed"));
}

Answer ask(const Plugin& strategy, const Problem& problem, const Question& question) {
  const AbiOptions options(strategy, question.options);
  const AbiProblem arrays(problem);
  const snug_problem view = arrays.view();
  std::vector<snug_action> start;
  for (const OpId op : question.start) start.push_back({SNUG_RUN_OP, static_cast<uint32_t>(op)});

  Reply reply{problem, question.deadline};
  const snug_plan_request request{
      .size = sizeof(snug_plan_request),
      .problem = &view,
      .options = options.get(),
      .budget_bytes = static_cast<std::uint64_t>(std::max<Bytes>(question.budget, 0)),
      .workspace_bytes = static_cast<std::uint64_t>(question.workspace),
      .seed = question.seed,
      // A plugin that is older than `seconds_left` heeds the effort alone.
      .effort = std::min(question.effort, question.deadline.seconds_left()),
      .start = start.data(),
      .start_count = start.size(),
      .host = &reply,
      .keep_layers = Reply::receive<schedule_keeping>,
      .chain_schedule = Reply::receive<from_chain_actions>,
      .graph_schedule = Reply::receive<from_graph_actions>,
      .explain = Reply::explain,
      .seconds_left = Reply::seconds_left};
  const snug_status status = call(strategy.name, entry_of(strategy).checkpointing->plan, &request);

  check_status(strategy, status, reply.explanation);
  if (status == SNUG_OK && reply.schedules.empty() && reply.fault.empty())
    reply.fault = "it reported success and gave no schedule";
  if (!reply.fault.empty())
    throw InputError(
        std::format(R"(plugin "{}" gave a malformed answer: {})", strategy.name, reply.fault));
  if (reply.schedules.size() > 1) reply.kept_layers.reset();
  return {std::move(reply.schedules), status == SNUG_OK, status == SNUG_INFEASIBLE,
          std::move(reply.kept_layers)};
}

}  // namespace snug
