module;
#include <snug/plugin.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <format>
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
struct Inbox {
  const Problem& problem;
  Deadline deadline;
  std::vector<Schedule> schedules;
  std::string explanation;
  std::string fault;
  std::optional<std::vector<std::uint32_t>> kept_layers;

  template <auto Lower, class Item>
  static void receive(void* host, const Item* items, std::uint64_t count) noexcept {
    auto& self = *static_cast<Inbox*>(host);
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
    static_cast<Inbox*>(host)->explanation = message ? message : "";
  }

  static double seconds_left(void* host) noexcept {
    return static_cast<Inbox*>(host)->deadline.seconds_left();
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
  const AbiProblem view(problem);
  std::vector<snug_action> start;
  for (const OpId op : question.start) start.push_back({SNUG_RUN_OP, static_cast<uint32_t>(op)});

  Inbox inbox{problem, question.deadline};
  const snug_plan_request request{
      .size = sizeof(snug_plan_request),
      .problem = view.get(),
      .options = options.get(),
      .budget_bytes = static_cast<std::uint64_t>(std::max<Bytes>(question.budget, 0)),
      .workspace_bytes = static_cast<std::uint64_t>(question.workspace),
      .seed = question.seed,
      // A plugin that is older than `seconds_left` heeds the effort alone.
      .effort = std::min(question.effort, question.deadline.seconds_left()),
      .start = start.data(),
      .start_count = start.size(),
      .host = &inbox,
      .keep_layers = Inbox::receive<schedule_keeping>,
      .chain_schedule = Inbox::receive<from_chain_actions>,
      .graph_schedule = Inbox::receive<from_graph_actions>,
      .explain = Inbox::explain,
      .seconds_left = Inbox::seconds_left};
  const snug_status status = call(strategy.name, entry_of(strategy).checkpointing->plan, &request);

  check_status(strategy, status, inbox.explanation);
  if (status == SNUG_OK && inbox.schedules.empty() && inbox.fault.empty())
    inbox.fault = "it reported success and gave no schedule";
  if (!inbox.fault.empty())
    throw InputError(
        std::format(R"(plugin "{}" gave a malformed answer: {})", strategy.name, inbox.fault));
  if (inbox.schedules.size() > 1) inbox.kept_layers.reset();
  return {std::move(inbox.schedules), status == SNUG_OK, status == SNUG_INFEASIBLE,
          std::move(inbox.kept_layers)};
}

}  // namespace snug
