module;
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

export module snug.core:ids;

export namespace snug {

enum class TensorId : std::uint32_t {};
enum class OpId : std::uint32_t {};

/// A vector that only its own kind of id can index.
template <class Id, class T>
class Table {
 public:
  Table() = default;
  explicit Table(std::size_t size, const T& value = T{}) : cells_(size, Cell{value}) {}

  Id add(T value) {
    cells_.push_back({std::move(value)});
    return static_cast<Id>(cells_.size() - 1);
  }

  T& operator[](Id id) { return cells_[static_cast<std::size_t>(id)].value; }
  const T& operator[](Id id) const { return cells_[static_cast<std::size_t>(id)].value; }
  std::size_t size() const { return cells_.size(); }
  bool contains(Id id) const { return static_cast<std::size_t>(id) < size(); }

  /// Closes up over the `marked` entries, and returns the new id of each other one.
  Table<Id, Id> erase(const Table<Id, bool>& marked) {
    Table<Id, Id> renamed(size());
    std::size_t kept = 0;
    for (const Id id : ids())
      if (!marked[id]) std::swap((*this)[renamed[id] = static_cast<Id>(kept++)], (*this)[id]);
    cells_.erase(cells_.begin() + kept, cells_.end());
    return renamed;
  }

  struct IdRange {
    struct Iterator {
      std::uint32_t index;
      Id operator*() const { return static_cast<Id>(index); }
      void operator++() { ++index; }
      bool operator==(const Iterator&) const = default;
    };
    std::uint32_t count;
    Iterator begin() const { return {0}; }
    Iterator end() const { return {count}; }
  };

  /// The ids present now; those added during a loop are not visited.
  IdRange ids() const { return {static_cast<std::uint32_t>(size())}; }

 private:
  struct Cell {  // keeps a table of bool from being packed into bits
    T value;
  };
  std::vector<Cell> cells_;
};

enum class TensorKind : std::uint8_t {
  Parameter,
  State,     ///< optimizer moments and running statistics
  Gradient,  ///< of a parameter; an activation's gradient is an Activation
  Activation,
  Input,
  Scratch,
};
inline constexpr std::size_t tensor_kind_count = 6;

/// Update ops run only with the last micro-batch of a batch.
enum class Phase : std::uint8_t { Forward, Backward, Update };

/// How an op's work is cut into tiles: by the rows of its activations, or by those of a weight and
/// of what is shaped like it.
enum class TileAxis : std::uint8_t { Activations, Weights };

/// One value for each of those.
template <class T>
struct ByAxis {
  T activations{};
  T weights{};

  T& operator[](TileAxis axis) { return axis == TileAxis::Weights ? weights : activations; }
  T operator[](TileAxis axis) const { return axis == TileAxis::Weights ? weights : activations; }
};

/// Says that an op stays correct when one of its outputs has the address of one of its inputs.
struct InPlace {
  std::uint32_t output;
  std::uint32_t input;
  bool operator==(const InPlace&) const = default;
};

}  // namespace snug
