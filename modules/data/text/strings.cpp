// Rows of text that a host holds in memory.
module;
#include <algorithm>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

module snug.text;

import :row_encoder;

namespace snug::data {
namespace {

class Strings final : public Dataset {
 public:
  Strings(Index count, std::function<RowText(Index)> row_at, const Field& input,
          const RowOptions& options, const Tokenizer& tokenizer)
      : count_(count),
        row_at_(std::move(row_at)),
        encoder_(tokenizer, options.end, input.shape[0] + 1) {
    for (Index index = 0; index < count; ++index)
      in_context(std::format("row {}", index),
                 [&] { check(encoded(index), input, options.truncate); });
  }

  Index size() const override { return count_; }

  std::optional<Index> length(Index index) const override {
    return std::max<Index>(encoded(index).positions(), 1);
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const TokenRow& row = encoded(index);
    std::fill_n(input.as<Token>(), input.elements(), 0);
    std::fill_n(target.as<Token>(), target.elements(), ignored_target);
    std::copy_n(row.tokens.begin(), row.positions(), input.as<Token>());
    for (Index at = row.ignored(); at < row.positions(); ++at)
      target.as<Token>()[at] = row.tokens[at + 1];
  }

 private:
  static void check(const TokenRow& row, const Field& input, bool truncate) {
    if (!truncate && row.count > std::ssize(row.tokens))
      throw InputError(std::format(
          "it needs a sequence of {}, but the trainer's is {}; raise data.sequence, or set "
          "data.truncate",
          row.count - 1, input.shape[0]));
    for (const Token token : row.tokens)
      if (token >= input.ids)
        throw InputError(
            std::format("it has the token {}, but the model's vocab_size is {}", token, input.ids));
  }

  const TokenRow& encoded(Index index) const {
    const auto [prompt, completion] = row_at_(index);
    if (prompt) {
      encoder_.open(RowEncoder::Prompt);
      encoder_.write(*prompt, /*is_last=*/true);
    }
    encoder_.open(prompt ? RowEncoder::Completion : RowEncoder::Text);
    encoder_.write(completion, /*is_last=*/true);
    encoder_.finish(row_);
    return row_;
  }

  Index count_;
  std::function<RowText(Index)> row_at_;
  mutable RowEncoder encoder_;
  mutable TokenRow row_;
};

}  // namespace

DatasetPtr rows_in_memory(Index count, std::function<RowText(Index)> row_at,
                          const SampleFormat& format, const RowOptions& options,
                          const Tokenizer& tokenizer) {
  if (count < 1) throw InputError("there must be at least one row");
  return std::make_shared<Strings>(count, std::move(row_at), format.input, options, tokenizer);
}

}  // namespace snug::data
