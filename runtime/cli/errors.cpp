module;
#include <boost/json.hpp>
#include <csignal>
#include <exception>
#include <format>
#include <functional>
#include <iostream>
#include <string>

module snug.cli;

import snug.hub;

namespace snug::cli {
namespace {

/// Says what is wrong, after `origin`, and returns the exit status.
int report_failure(const std::exception& error, bool json, const std::string& origin = "") {
  const auto* refusal = dynamic_cast<const BudgetError*>(&error);
  if (json && refusal != nullptr) show(to_json(*refusal) + '\n');
  const Failure failure = failure_of(error);
  return fail(origin + failure.message, failure.status, json && refusal == nullptr);
}

}  // namespace

int fail(const std::string& message, Status status, bool json) {
  notice(message);
  if (json) show(boost::json::serialize(boost::json::object{{"error", message}}) + '\n');
  return status;
}

int run(Command command, Arguments arguments) {
  try {
    keep_process_lean();
    std::signal(SIGXFSZ, SIG_IGN);  // past a limit on file size, a write fails as on a full disk
    forget_empty_thread_count();
    buffer_output();
    hub::allow_downloads(run_tool);
    if (arguments.weights)
      arguments.weights = hub::locate(*arguments.weights, {}, hub::Part::Weights).path;
    const int status = command(arguments);
    return std::cout.flush() ? status : fail("cannot write to standard output", Failed, false);
  } catch (const std::exception& error) {
    return report_failure(error, arguments.json);
  }
}

int on_ranks(const std::function<int(Ranks&, const Arguments&)>& job, const Arguments& arguments) {
  Ranks ranks = launched_ranks();
  if (ranks.alone()) return job(ranks, arguments);
  int status = Done;
  try {
    status = static_cast<int>(ranks.most({static_cast<double>(job(ranks, arguments))})[0]);
  } catch (const RankFailed& other) {
    status = other.failure.status;
  } catch (const std::exception& error) {
    const RankFailure failure = tell_ranks(ranks, error);
    const bool of_all = failure.count == ranks.rank_info().ranks;
    status = failure.status;
    if (failure.rank == ranks.rank_info().rank)
      report_failure(error, arguments.json, of_all ? "" : std::format("rank {}: ", failure.rank));
  }
  return status;
}

}  // namespace snug::cli
