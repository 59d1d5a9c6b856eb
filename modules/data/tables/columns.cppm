// Which columns of a sheet are the inputs and the targets.
module;
#include <cstddef>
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

/// These throw InputError unless they find exactly as many columns as the model takes.
Columns training_columns(const Sheet& sheet, const TableOptions& options, std::size_t inputs,
                         std::size_t targets, const TableSchema* known);
Columns prediction_columns(const Sheet& sheet, const TableOptions& options, std::size_t inputs,
                           const TableSchema* known);

}  // namespace snug::data
