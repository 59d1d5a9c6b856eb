// What the adapters' planning shares among its own files.
module;
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "chain.hpp"

export module snug.torch;

export import snug.core;
export import snug.planner;

export namespace snug_torch {

/// The adapters' users have no module to take Snug's own errors from.
template <class Body>
auto translating(const Body& body) {
  try {
    return body();
  } catch (const snug::Error& error) {
    throw Error(error.what());
  }
}

/// A chain as the strategies see it. A block goes forward as one op, or as two if its products can
/// be kept: one makes them, and the other makes the rest from them.
class ChainProblem {
 public:
  explicit ChainProblem(const Chain& chain);

  const snug::Workload& workload() const { return workload_; }
  /// The model itself makes the first forward pass, so that cannot be other than the baseline's.
  snug::Schedule runnable(const snug::Schedule& schedule) const;
  snug::Bytes peak(const snug::Schedule& schedule) const;
  /// Of a schedule that is runnable.
  std::vector<BlockPlan> runs_of(const snug::Schedule& schedule) const;

 private:
  struct Ids {
    std::optional<snug::TensorId> input;
    snug::TensorId output{};
    snug::TensorId saved{};
    std::optional<snug::TensorId> products;
    std::vector<snug::TensorId> for_backward;
    snug::OpId finish{};  ///< the last of its forward ops
  };

  snug::TensorId add(std::string name, snug::Bytes bytes,
                     snug::TensorKind kind = snug::TensorKind::Activation);
  /// Its scratch is what `peak` leaves beside `operands`.
  snug::OpId add(snug::Problem::Op op, snug::Bytes peak, snug::Bytes operands);
  void add_forward(const Block& block, snug::Bytes held);

  snug::Workload workload_;
  std::vector<Ids> blocks_;
  snug::OpId turn_{};
};

std::string text_of(const Chain& chain, const ChainPlan& plan);

}  // namespace snug_torch
