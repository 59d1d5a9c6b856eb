module;
#include <boost/json.hpp>
#include <exception>
#include <format>
#include <functional>
#include <iostream>
#include <new>
#include <string>

module snug.cli;

import snug.commands;

namespace snug::cli {
namespace {

/// Says what is being thrown, after `origin`, and returns the exit status.
int report_failure(const Arguments& arguments, const std::string& origin = "") {
  try {
    throw;
  } catch (const BudgetError& refusal) {
    if (arguments.json) std::cout << to_json(refusal) << '\n';
    return fail(origin + refusal.what(), DoesNotFit, false);
  } catch (const InputError& error) {
    return fail(origin + error.what(), BadInput, arguments.json);
  } catch (const std::bad_alloc&) {
    return fail(origin + "the system is out of memory", Failed, arguments.json);
  } catch (const std::exception& error) {
    return fail(origin + error.what(), Failed, arguments.json);
  }
}

}  // namespace

void notice(const std::string& message) { std::cerr << "snug: " + message + '\n'; }

int fail(const std::string& message, Status status, bool json) {
  notice(message);
  if (json) std::cout << boost::json::object{{"error", message}} << '\n';
  return status;
}

int run(Command command, const Arguments& arguments) {
  try {
    keep_process_lean();
    const int status = command(arguments);
    return std::cout.flush() ? status : fail("cannot write to standard output", Failed, false);
  } catch (const std::exception&) {
    return report_failure(arguments);
  }
}

int on_ranks(const Arguments& arguments, const std::function<int(Ranks&)>& job) {
  Ranks ranks = launched_ranks();
  if (ranks.alone()) return job(ranks);
  int status = Done;
  try {
    status = static_cast<int>(ranks.most({static_cast<double>(job(ranks))})[0]);
  } catch (const RankFailed& other) {
    status = other.failure.status;
  } catch (const std::exception& error) {
    const RankFailure failure = tell_ranks(ranks, error);
    const bool of_all = failure.count == ranks.seat().ranks;
    status = failure.status;
    if (failure.rank == ranks.seat().rank)
      report_failure(arguments, of_all ? "" : std::format("rank {}: ", failure.rank));
  }
  std::cout.flush();  // once MPI has ended, mpirun may stop the rank at any moment
  return status;
}

}  // namespace snug::cli
