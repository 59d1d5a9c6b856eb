// The list of ops. Each function checks its operands, adds an op to the graph and returns its
// output. Shapes are those of one sample; images are channels-last.
module;
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.ops;

export import snug.graph;
export import snug.kernels;

export namespace snug::ops {

/// A weight that scales, and a bias that shifts, after normalising.
struct Affine {
  TensorId weight;
  TensorId bias;
  float epsilon = 1e-5F;
};

struct RunningMoments {
  TensorId mean;
  TensorId variance;
  TensorId batches;
  float momentum = 0.1F;
};

struct Slides {
  kernels::Slide down;
  kernels::Slide across;
};

enum class WeightLayout { OutIn, InOut };

TensorId activation(Graph& graph, TensorId x, kernels::Activation kind);
/// The activation of the gates, times the values.
TensorId gated_activation(Graph& graph, TensorId gates, TensorId values, kernels::Activation kind);
/// The same for the two halves of the last axis.
TensorId gated_activation(Graph& graph, TensorId x, kernels::Activation kind);
TensorId add(Graph& graph, TensorId a, TensorId b);
TensorId multiply(Graph& graph, TensorId a, TensorId b);
TensorId scale(Graph& graph, TensorId x, float factor);
TensorId concat(Graph& graph, const std::vector<TensorId>& parts, int axis);
TensorId dropout(Graph& graph, TensorId x, float probability);
/// Reads x as a matrix with `rows` rows, transposes it, and gives the result `shape`.
TensorId transpose(Graph& graph, TensorId x, Index rows, const Shape& shape);

/// Acts on the last axis.
TensorId linear(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                WeightLayout layout = WeightLayout::OutIn);
TensorId conv2d(Graph& graph, TensorId x, TensorId weight, std::optional<TensorId> bias,
                const Slides& slides, Index groups);
TensorId pool2d(Graph& graph, TensorId x, kernels::Pooling kind, const Slides& slides);

TensorId layer_norm(Graph& graph, TensorId x, const Affine& affine);
/// Normalises each run of the last axis that is as long as the weight, such as a head, and
/// multiplies it by offset + weight.
TensorId rms_norm(Graph& graph, TensorId x, TensorId weight, float epsilon, float offset = 0);
TensorId group_norm(Graph& graph, TensorId x, Index groups, const Affine& affine);
/// Uses the micro-batch's moments, and folds them into the running ones in an op of its own.
TensorId batch_norm(Graph& graph, TensorId x, const Affine& affine, const RunningMoments& running);
/// Uses the running moments, and leaves them as they are.
TensorId batch_norm_fixed(Graph& graph, TensorId x, const Affine& affine,
                          const RunningMoments& running);

/// A table of vectors, [rows, width], in one or more tiles of its rows.
using Tiles = std::span<const TensorId>;

/// Token ids [length] to their rows, [length, width]. That of `padding` gets no gradient.
TensorId embedding(Graph& graph, TensorId tokens, Tiles table, std::optional<Index> padding = {});
struct TypedTokens {
  TensorId tokens;
  TensorId types;
};
/// Each id is its token, plus `vocabulary` times its type.
TypedTokens split_ids(Graph& graph, TensorId ids, Index vocabulary);
/// The logits x table^T, all of them. With a soft cap c, each is then c tanh(logit / c).
TensorId projection(Graph& graph, TensorId x, Tiles table, std::optional<float> soft_cap = {});

/// What the samples of a micro-batch are: whole sequences, or the next tokens of one sequence.
/// Those stand at positions from StepContext::first_sample on, and have no gradient.
enum class Samples { Sequences, NextTokens };

/// Rotary position embedding. In a head, elements i and i + n turn as one point through position x
/// frequencies[i], where n is the number of frequencies. Any further elements stay as they are.
struct Rotation {
  Index head_width = 0;
  std::vector<float> frequencies;
  float gain = 1;  ///< of the elements that turn
  /// All of a sequence that is longer than this turns by the long frequencies.
  std::optional<Index> longest_short;
  std::vector<float> long_frequencies;

  bool is_long(Index length) const { return longest_short && length > *longest_short; }
};

/// These act on [length, width]. The table's rows before `first` are not used.
TensorId add_positions(Graph& graph, TensorId x, TensorId table, Samples samples, Index first = 0);
/// Turns each vector's first `heads` heads.
TensorId rotate(Graph& graph, TensorId x, Index heads, const Rotation& rotation, Samples samples);

/// The vectors of x as a sequence, after `token`, which is [1, 1, width].
TensorId with_class_token(Graph& graph, TensorId x, TensorId token);

enum class TokenPooling : std::uint8_t { First, Last, Mean };
/// From [length, width] to [width], without the padding. An image's tokens are its pixels.
TensorId pool_tokens(Graph& graph, TensorId x, TokenPooling kind);
/// Scales each vector to length 1.
TensorId normalize(Graph& graph, TensorId x);

/// Self-attention, from [length, packed_width] to [length, width].
TensorId attention(Graph& graph, TensorId qkv, const kernels::Attention& shape, float dropout);
/// The same for Samples::NextTokens, with a cache of its own for up to `shape.length` of them.
TensorId cached_attention(Graph& graph, TensorId qkv, const kernels::Attention& shape);

/// Thrown by a loss's gradient, and so before any weight is updated.
class NonFiniteLoss : public Error {
 public:
  using Error::Error;
};

struct Score {
  float loss;
  float hits;  ///< the targets predicted correctly
};

/// Losses with one target per element.
enum class Discrepancy : std::uint8_t { SquaredError, Logistic };

/// A loss gives an array of Score, and is differentiated as the sum of their losses.
TensorId cross_entropy(Graph& graph, TensorId logits, TensorId targets);
/// Whether a loss has a gradient, and where that of its table finds the logits. The bits are the
/// same whether they are recomputed or kept.
enum class Logits : std::uint8_t { NoGradient, Recomputed, Kept };
/// The cross-entropy of `projection`, a tile of the table at a time.
TensorId projected_cross_entropy(Graph& graph, TensorId x, Tiles table, TensorId targets,
                                 Logits logits, std::optional<float> soft_cap = {});
/// Where each column of a squared error was multiplied by one of `factors`, its score is in the
/// units from before that. They are read at each run, and may be empty.
TensorId discrepancy(Graph& graph, TensorId x, TensorId targets, Discrepancy kind,
                     const std::shared_ptr<const std::vector<float>>& factors = {});

/// Stands where a loss would, if its `gradient` by x is known already. Its scores are 0.
TensorId given_gradient(Graph& graph, TensorId x, TensorId gradient);

/// Stands where a loss would, for a host that has its own. `deliver` reads x as its first input,
/// once the forward pass has had all its side effects; `receive` writes the gradient of x.
TensorId handover(Graph& graph, TensorId x, std::function<void(const Call&)> deliver,
                  std::function<void(const Call&)> receive);

/// An op that calls the host's `function`, exactly once in a run, on operands of any dtype but
/// BF16.
Op host_call(std::string name, std::function<void(const Call&)> function);

/// An op that adds its first input to whatever gradient its output already holds.
Op accumulation();

/// The norm of all `gradients`. Each rank measures its slices, and `total` adds up over the ranks.
TensorId global_norm(Graph& graph, std::span<const ParameterGradient> gradients,
                     RankInfo rank_info = {}, const std::function<double(double)>& total = {});

}  // namespace snug::ops
