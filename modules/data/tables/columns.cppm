// Which columns of a sheet are the inputs and the targets.
module;
#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

module snug.tables:columns;

import snug.tables;
import :sheet;

namespace snug::data {

struct Columns {
  std::vector<std::size_t> inputs;  ///< in the model's order
  std::vector<std::size_t> targets;
  std::vector<std::size_t> spacers;  ///< left out for having no name, so they must be empty
};

Columns training_columns(const Sheet& sheet, const TableOptions& options, const TableSchema* known);
/// Throws InputError unless it finds exactly that many.
Columns prediction_columns(const Sheet& sheet, const TableOptions& options, std::size_t inputs,
                           const TableSchema* known);

/// Throws InputError if they differ. `kind` says what was counted.
void check_inputs(const Sheet& sheet, std::size_t found, std::size_t wanted,
                  std::string_view kind = "");

/// Checks each row from the sheet's current one on, and calls `visit` for each that has its
/// targets. Returns how many have not. Throws InputError if that is all.
Index for_each_row(Sheet& sheet, const Columns& columns, const std::function<void()>& visit);

}  // namespace snug::data
