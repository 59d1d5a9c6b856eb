// What kind of cells each column of a table has.
module;
#include <cstddef>
#include <map>
#include <string>
#include <vector>

module snug.tables:profile;

import snug.tables;
import :columns;
import :sheet;

namespace snug::data {

struct ColumnProfile {
  std::size_t position = 0;
  Index numbers = 0;
  Index texts = 0;
  Index amounts = 0;  ///< those texts that are a number with a sign such as % or $
  Index gaps = 0;
  bool counts_rows = true;      ///< it goes up by 1 from 0 or 1
  std::string strays;           ///< names the first few texts
  std::size_t first_stray = 0;  ///< its line
  /// The first spelling of each, if it has texts or is a target. It stops at one too many.
  std::map<std::string, std::string> values;

  bool is_text() const;
  bool looks_like_classes() const;
  bool looks_like_ids(const std::string& name) const;
};

class Profile {
 public:
  /// Reads all rows that have a target, and rewinds the sheet, which must outlive this.
  Profile(Sheet& sheet, const Columns& columns);

  Index rows() const { return rows_; }
  const std::vector<ColumnProfile>& columns() const { return columns_; }
  const ColumnProfile& target() const { return target_; }

  /// As TableSchema has them. Throws InputError for stray cells and for too many categories.
  std::vector<InputColumn> inputs() const;
  std::size_t width() const;
  /// As in `, with categories in "a" (3) and flags for gaps in "b" (1)`; empty if it has neither.
  std::string summary() const;

 private:
  const Sheet& sheet_;
  Index rows_ = 0;
  std::vector<ColumnProfile> columns_;
  ColumnProfile target_;  ///< the first
};

}  // namespace snug::data
