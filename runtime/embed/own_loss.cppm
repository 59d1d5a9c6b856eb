module;
#include <cstddef>
#include <optional>
#include <vector>

module snug.embed:own_loss;

import snug.accumulate;
import snug.executor;
import snug.os;
import snug.programs;
import :arrays;

namespace snug {

/// Where the ops around a host's own loss find the whole batch. Both are null while ops are timed.
struct Exchange {
  float* outputs = nullptr;
  const Samples* output_gradient = nullptr;

  void deliver(const Call& call) const;
  void receive(const Call& call) const;
};

/// Forward and backward as two calls. A batch that is one micro-batch waits in the arena between
/// them. Any other goes forward a second time, so its inputs are kept.
class OwnLoss {
 public:
  static Bytes bytes_for(const Program& program, Index batch);

  OwnLoss(const Program& program, Index batch, Exchange& exchange);

  /// `context` is for the whole batch, whose inputs are checked.
  DenseArray<float> forward(Executor& executor, const Inputs& inputs, const StepContext& context,
                            const Tick& tick);
  /// Of the batch that went forward.
  Index samples() const { return batch_ ? batch_->samples : 0; }
  void backward(Executor& executor, const Samples& output_gradient, const Tick& tick);
  DenseArray<float> input_gradient(std::size_t input) const;

  /// The arena is about to be used for something else.
  void leave_arena() { waits_ = false; }
  /// The weights are about to change, so what went forward or backward no longer holds.
  void forget_passes() {
    batch_.reset();
    unapplied_ = false;
  }
  bool awaits_update() const { return unapplied_; }

 private:
  /// A tensor for a whole batch.
  struct Buffer {
    Buffer(const TensorType& type, Index batch);
    TensorView part(const StepContext& context) const;

    Arena memory;
    TensorView view;
  };

  void fill(const Executor& executor, const StepContext& context) const;
  void keep_input_gradients(const Executor& executor, const StepContext& context) const;

  const Program& program_;
  Exchange& exchange_;
  OpId first_backward_op_{};
  std::vector<Buffer> inputs_;
  std::vector<Buffer> input_gradients_;
  Buffer outputs_;
  std::optional<StepContext> batch_;
  bool waits_ = false;
  bool has_gradients_ = false;
  bool unapplied_ = false;
};

}  // namespace snug
