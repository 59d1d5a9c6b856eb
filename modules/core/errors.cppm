module;
#include <stdexcept>
#include <string>

export module snug.core:errors;

export namespace snug {

/// Something failed while running. The message is one sentence that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A command, config, data file or plugin is wrong, and the user can put it right.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Calls `job`, and puts "`where`: " before the message of any InputError that it throws.
template <class Job>
auto in_context(const std::string& where, const Job& job) {
  try {
    return job();
  } catch (const InputError& error) {
    throw InputError(where + ": " + error.what());
  }
}

}  // namespace snug
