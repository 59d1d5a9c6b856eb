module;
#include <exception>
#include <new>
#include <string>

module snug.report;

namespace snug {

Failure failure_of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const BudgetError*>(&error))
    return {DoesNotFit, error.what(), refusal->minimum};
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {BadInput, error.what()};
  // So short a string needs no allocation.
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {Failed, "out of memory"};
  return {Failed, error.what()};
}

}  // namespace snug
