// Shazeer and Stern, "Adafactor", 2018, with the formulas and defaults of torch.optim.Adafactor. A
// matrix's variance is kept as the means of its rows and of its columns. The first pass finds those
// and the weight's norm, and the second finds the norm of the step.
#include <snug/optimizer.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

namespace {

using namespace snug::sdk;

/// The statistics start with these sums of squares.
enum Norm : std::uint8_t { OfWeight, OfStep, Norms };

/// A weight as a stack of matrices over its last two axes. Their statistics follow the norms: first
/// the sums of the squared gradient, and from the second pass on, the factors of the variance.
struct Matrices {
  explicit Matrices(Shape shape)
      : rows(shape[shape.size() - 2]),
        columns(shape.back()),
        count(std::reduce(shape.begin(), shape.end() - 2, std::size_t{1}, std::multiplies{})) {}

  std::size_t statistics() const { return Norms + count * (rows + columns); }
  View<float> of_rows(const View<float>& all) const { return all.part(Norms, count * rows); }
  View<float> of_columns(const View<float>& all) const {
    return all.part(Norms + count * rows, count * columns);
  }
  View<float> of_columns(const View<float>& all, Piece::Row row) const {
    return of_columns(all).part(row.number / rows * columns + row.first_column, row.size);
  }

  std::size_t rows;
  std::size_t columns;
  std::size_t count;
};

bool is_factored(Shape shape) { return shape.size() > 1; }

class Adafactor {
 public:
  explicit Adafactor(const Options& options)
      : decay_(options.number("beta2_decay", {-unlimited, positive.least, "at most 0"})),
        clip_(options.number("d", {1, unlimited, "at least 1"})) {
    const auto eps = items(options["eps"]);
    if (eps.size() != 2) throw BadOptions("\"eps\" must have two numbers");
    if (eps[0]->type != SNUG_NULL)
      least_spread_ = static_cast<float>(number_of(*eps[0], "eps", {1e-37, unlimited, "above 0"}));
    least_rms_ = number_of(*eps[1], "eps", not_negative);
  }

  static void lay_out(const Layout& layout) {
    if (!is_factored(layout.shape())) {
      layout.add_state("variance");
      layout.ask_passes(2, Norms);
      return;
    }
    const auto add_means_over = [&](const char* name, std::size_t axis_from_end) {
      std::vector shape(layout.shape().begin(), layout.shape().end());
      shape[shape.size() - axis_from_end] = 1;
      layout.add_whole_state(name, shape);
    };
    add_means_over("row_variance", 1);
    add_means_over("column_variance", 2);
    layout.ask_passes(2, Matrices(layout.shape()).statistics());
  }

  void measure(const Piece& piece) const {
    View<float> sums = piece.sums();
    if (piece.pass() == 1) {
      sums(OfStep) += total(xt::square(direction(piece)));
      return;
    }
    sums(OfWeight) += total(xt::square(piece.weight()));
    if (!is_factored(piece.shape())) return;
    const Matrices matrices(piece.shape());
    const View<float> squares = piece.scratch(0) = xt::square(piece.gradient());
    piece.for_each_row([&](Piece::Row row) {
      matrices.of_rows(sums)(row.number) += total(row.of(squares));
      matrices.of_columns(sums, row) += row.of(squares);
    });
  }

  void conclude(const Piece& piece) const {
    if (piece.pass() == 1 || !is_factored(piece.shape())) return;
    const Matrices matrices(piece.shape());
    const auto blend = [&](View<float> variance, View<float> sums, std::size_t terms) {
      variance += (sums / static_cast<float>(terms) - variance) * novelty(piece);
      sums = variance;
    };
    const View<float> all_rows = matrices.of_rows(piece.statistics());
    blend(piece.state(0), all_rows, matrices.columns);
    blend(piece.state(1), matrices.of_columns(piece.statistics()), matrices.rows);
    for (std::size_t matrix = 0; matrix < matrices.count; ++matrix) {
      View<float> rows = all_rows.part(matrix * matrices.rows, matrices.rows);
      rows /= std::max(total(rows) / static_cast<float>(matrices.rows), least_spread_);
    }
  }

  void update(const Piece& piece) const {
    const auto elements = static_cast<double>(
        std::reduce(piece.shape().begin(), piece.shape().end(), 1UL, std::multiplies{}));
    const auto rms = [&](Norm norm) { return std::sqrt(piece.statistics()(norm) / elements); };
    const double rate = std::min(piece.learning_rate(), 1 / std::sqrt(piece.update()));
    const double step =
        std::max(least_rms_, rms(OfWeight)) * rate / std::max(1.0, rms(OfStep) / clip_);
    const auto kept = static_cast<float>(1 - piece.learning_rate() * piece.weight_decay());
    auto weight = piece.weight();
    weight = weight * kept - direction(piece) * static_cast<float>(step);
    if (!is_factored(piece.shape())) piece.state(0) = variance(piece);
  }

 private:
  /// This update's share of the variance.
  float novelty(const Piece& piece) const {
    return static_cast<float>(std::pow(piece.update(), decay_));
  }

  /// As of this update.
  View<float> variance(const Piece& piece) const {
    View<float> result = piece.scratch(0);
    if (!is_factored(piece.shape()))
      return result =
                 piece.state(0) + (xt::square(piece.gradient()) - piece.state(0)) * novelty(piece);
    const Matrices matrices(piece.shape());
    const View<float> factors = piece.statistics();
    piece.for_each_row([&](Piece::Row row) {
      row.of(result) = matrices.of_columns(factors, row) * matrices.of_rows(factors)(row.number);
    });
    return result;
  }

  View<float> direction(const Piece& piece) const {
    return piece.scratch(1) =
               piece.gradient() / xt::maximum(xt::sqrt(variance(piece)), least_spread_);
  }

  double decay_;
  double clip_;
  float least_spread_ = std::numeric_limits<float>::epsilon();
  double least_rms_ = 0;
};

}  // namespace

const snug_plugin* snug_plugin_entry(std::uint32_t host_abi_version) {
  static const Optimizer<Adafactor> plugin(
      "adafactor", "Keeps a matrix's variance by rows and columns, in next to no memory.",
      {{"beta2_decay", SNUG_NUMBER, "-0.8",
        "the gradient's share of the variance is the update's "
        "number to this power"},
       {"eps", SNUG_LIST, "[null, 1e-3]",
        "the least root of the variance, with null for float32's epsilon; and the least root mean "
        "square that a weight counts as"},
       {"d", SNUG_NUMBER, "1", "the largest root mean square of a step, before the rate"}},
      {.learning_rate = 1e-2});
  return plugin.offer(host_abi_version);
}
