module;
#include <boost/json.hpp>
#include <exception>
#include <filesystem>
#include <format>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <variant>
#include <vector>

module snug.cli;

import snug.textio;

namespace snug::cli {
namespace {

/// Prints a table as it comes, since it may be far larger than the budget: as CSV, or as
/// {"columns": [...], "rows": [[...], ...]}.
class TablePrinter {
 public:
  explicit TablePrinter(bool json) : json_(json) {}

  void cell(const Prediction& value) {
    if (cells_++ > 0)
      std::cout << ',';
    else if (json_)
      std::cout << (rows_ == 0 ? R"({"columns":)" : "") << (rows_ > 1 ? ",[" : "[");
    if (const auto* text = std::get_if<std::string>(&value))
      labels_.write(json_ ? boost::json::serialize(*text) : csv_cell(*text));
    else
      std::visit([](const auto& number) { std::cout << std::format("{}", number); }, value);
  }

  void end_row() {
    std::cout << (json_ ? "]" : "\n") << (json_ && rows_ == 0 ? R"(,"rows":[)" : "");
    cells_ = 0;
    ++rows_;
  }

  bool started() const { return rows_ > 0; }

  void finish(const char* error = nullptr) const {
    if (!json_) return;
    std::cout << ']';
    if (error)
      std::cout << R"(,"error":)" << printable(boost::json::serialize(boost::json::string(error)));
    std::cout << "}\n";
  }

 private:
  bool json_;
  Results labels_;
  Index rows_ = 0;
  Index cells_ = 0;
};

}  // namespace

int predict(const Arguments& arguments) {
  TablePrinter table(arguments.json);
  try {
    predict_run(run_to_apply(arguments),
                {arguments.inputs, arguments.weights, arguments.probabilities},
                {[&](const Prediction& value) { table.cell(value); }, [&] { table.end_row(); }},
                {.notice = notice});
  } catch (const Error& error) {
    if (!table.started()) throw;
    table.finish(error.what());
    return fail(error.what(), Failed, false);
  }
  table.finish();
  return Done;
}

}  // namespace snug::cli
