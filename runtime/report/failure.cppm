module;
#include <exception>
#include <string>

export module snug.report:failure;

import snug.core;
import :plan;

export namespace snug {

/// A run that cannot fit its budget.
class BudgetError : public Error {
 public:
  BudgetError(PlanReport plan, Bytes least);

  PlanReport smallest;
  Bytes minimum;  ///< with a margin, so that it works when given as the budget
};

/// A call that was asked to stop. It updated no weight.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the call was cancelled") {}
};

/// The command's exit statuses, which are also the C API's results.
enum Status : int { Done = 0, Failed = 1, BadInput = 2, DoesNotFit = 3 };

struct Failure {
  Status status = Failed;
  std::string message;
  Bytes minimum = 0;  ///< the least budget, if the run does not fit
};

Failure failure_of(const std::exception& error);

std::string to_json(const BudgetError& refusal);

}  // namespace snug
