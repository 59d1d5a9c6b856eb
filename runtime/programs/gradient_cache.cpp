module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

module snug.programs;

namespace snug {
namespace {

kernels::Contrast contrast_of(const Program& embedding, Index rows) {
  return {rows, embedding.format.input.shape[0], embedding.graph.type(embedding.scores).shape[0]};
}

Bytes vector_bytes(const kernels::Contrast& batch) {
  return bytes_of(DType::F32, checked_multiply(batch.rows * batch.texts, batch.width));
}

/// For a feed that counts rows, from a pass that counts texts.
Tick tick_of(const Feed& feed, Index rows_before, Index texts_per_row) {
  if (!feed.tick) return {};
  return [=, &feed](Index done) { feed.tick(rows_before + done / texts_per_row); };
}

/// A batch's texts, each as a sample whose target is the gradient of its vector.
class GradientCache final : public data::Dataset {
 public:
  GradientCache(Engine& embedding, const Feed& feed, Index rows)
      : embedding_(embedding),
        batch_(contrast_of(embedding.program(), rows)),
        row_(embedding.program().format.input),
        tokens_(rows * row_.bytes()),
        gradients_(vector_bytes(batch_)) {
    for (Index row = 0; row < rows; ++row)
      feed.take_row({&tokens_.bytes()[row * row_.bytes()], row_.shape.with_front(1), DType::I32});
  }

  /// The first pass, and the loss.
  Totals score(StepContext context, bool with_gradients, const Tick& tick) {
    const Cpu& cpu = embedding_.program().graph.cpu();
    const Arena vectors(vector_bytes(batch_));
    const Arena scratch(kernels::contrastive_scratch(cpu, batch_));
    data::Loader loader(*this, {}, {});
    context.samples = size();
    Totals totals =
        embedding_.predict(feed_from(loader, tick), context, [&](Index text, const TensorView& x) {
          std::copy_n(x.floats(), batch_.width, floats_in(vectors) + text * batch_.width);
        });
    const auto [loss, hits] = kernels::contrastive_loss(
        cpu, batch_, floats_in(vectors), with_gradients ? floats_in(gradients_) : nullptr,
        kernels::Scratch(scratch.bytes()));
    totals.loss = loss;
    totals.hits = static_cast<double>(hits);
    totals.counted = batch_.rows;
    return totals;
  }

  Index texts_per_row() const { return batch_.texts; }
  Index size() const override { return batch_.rows * batch_.texts; }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    std::ranges::replace_copy(ids(index).first(input.elements()), input.as<std::int32_t>(),
                              no_token, 0);
    std::copy_n(floats_in(gradients_) + index * batch_.width, target.elements(), target.floats());
  }
  std::optional<Index> length(Index index) const override {
    const std::span text = ids(index);
    return std::ranges::find(text, no_token) - text.begin();
  }

 private:
  static float* floats_in(const Arena& arena) {
    return reinterpret_cast<float*>(arena.bytes().data());
  }
  std::span<const std::int32_t> ids(Index index) const {
    const Index longest = row_.shape[-1];
    return {reinterpret_cast<const std::int32_t*>(tokens_.bytes().data()) + index * longest,
            static_cast<std::size_t>(longest)};
  }

  Engine& embedding_;
  kernels::Contrast batch_;
  data::Field row_;
  Arena tokens_;
  Arena gradients_;
};

}  // namespace

Totals train_contrastive(Engine& embedding, Engine& training, const Feed& feed, const Batch& batch,
                         const StepContext& context) {
  GradientCache cache(embedding, feed, batch.samples);
  const Index both_passes = 2 * cache.texts_per_row();
  Totals totals = cache.score(context, /*with_gradients=*/true, tick_of(feed, 0, both_passes));
  if (!std::isfinite(totals.loss)) throw ops::NonFiniteLoss("the loss is not finite (NaN)");
  data::Loader loader(cache, {}, {});
  const Batch texts{.samples = cache.size(), .mean = batch.mean, .counted = batch.samples};
  const Feed again = feed_from(loader, tick_of(feed, batch.samples / 2, both_passes));
  totals.gradient_norm = training.run(again, texts, context).gradient_norm;
  return totals;
}

Totals evaluate_contrastive(Engine& embedding, const Feed& feed, Index rows, Index batch) {
  Totals all;
  for (Index batches = divide_up(rows, batch); batches > 0; --batches) {
    GradientCache cache(embedding, feed, (rows - all.counted) / batches);
    const Totals one = cache.score({}, /*with_gradients=*/false,
                                   tick_of(feed, all.counted, cache.texts_per_row()));
    all.loss += one.loss;
    all.hits += one.hits;
    all.counted += one.counted;
    all.positions += one.positions;
    all.padding += one.padding;
  }
  return all;
}

Bytes gradient_cache_bytes(const Program& embedding, Index rows) {
  constexpr Bytes for_sorting = 256 * kib;
  const kernels::Contrast batch = contrast_of(embedding, rows);
  return checked_multiply(rows, embedding.format.input.bytes()) + 2 * vector_bytes(batch) +
         kernels::contrastive_scratch(embedding.graph.cpu(), batch) + for_sorting;
}

}  // namespace snug
