// The cells of a row whose columns the user names, or that are still to be found.
module;
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>

module snug.text:named_cells;

import :cells;

namespace snug::data {

/// Names match in any letter case.
class NamedCells final : public Cells {
 public:
  struct Column {
    std::string name;
    std::string key;  ///< its likeness
    Keeps keeps = Keeps::Start;
    Cell cell;
  };

  /// If it `discovers`, each name that a row has becomes a column. Headers are then expected to
  /// have the names of whose likeness `is_likely` is true.
  explicit NamedCells(bool discovers = false, std::function<bool(std::string_view)> is_likely = {});

  /// The cell stays valid as long as this does.
  const Cell& add(std::string_view name, Keeps keeps);
  const std::deque<Column>& columns() const { return columns_; }

  void clear() override;
  Cell* open(std::string_view name) override;
  std::size_t longest_key() const override { return 200; }
  std::string key_of_column(std::string_view name) const override { return std::string(name); }
  bool expects(std::string_view name) const override;

 private:
  Column* find(std::string_view name);

  bool discovers_;
  std::function<bool(std::string_view)> is_likely_;
  std::deque<Column> columns_;
  /// By their names as written, which every row repeats.
  std::map<std::string, Column*, std::less<>> found_;
};

}  // namespace snug::data
