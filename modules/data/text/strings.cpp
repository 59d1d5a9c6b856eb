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
import :token_store;

namespace snug::data {
namespace {

class Strings final : public Dataset {
 public:
  Strings(Index count, std::function<RowText(Index)> row_at, const Field& input,
          const RowOptions& options, const Tokenizer& tokenizer)
      : count_(count),
        row_at_(std::move(row_at)),
        encoder_(tokenizer, options, input.shape[0] + 1) {
    for (Index index = 0; index < count; ++index)
      in_context(std::format("row {}", index), [&] {
        const TokenRow row = encoded(index);
        if (!options.truncate) require_uncut(row, input);
        require_in_vocabulary(row.ids, input.ids, tokenizer);
        is_chat = is_chat || row.is_chat;
      });
  }

  Index size() const override { return count_; }

  std::optional<Index> length(Index index) const override {
    return std::max<Index>(encoded(index).positions(), 1);
  }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    const TokenRow row = encoded(index);
    std::fill_n(input.as<Token>(), input.elements(), 0);
    std::fill_n(target.as<Token>(), target.elements(), ignored_target);
    std::copy_n(row.ids.begin(), row.positions(), input.as<Token>());
    for (Index at = 0; at < row.positions(); ++at)
      if (row.trained[at + 1]) target.as<Token>()[at] = row.ids[at + 1];
  }

  bool is_chat = false;

 private:
  static void require_uncut(const TokenRow& row, const Field& input) {
    if (row.is_cut())
      throw InputError(std::format(
          "it needs a sequence of {}, but the trainer's is {}; raise data.sequence, or set "
          "data.truncate",
          row.count - 1, input.shape[0]));
  }

  TokenRow encoded(Index index) const { return encoder_.encode(row_at_(index)); }

  Index count_;
  std::function<RowText(Index)> row_at_;
  mutable RowEncoder encoder_;
};

}  // namespace

HeldRows rows_in_memory(Index count, std::function<RowText(Index)> row_at,
                        const SampleFormat& format, const RowOptions& options,
                        const Tokenizer& tokenizer) {
  if (count < 1) throw InputError("there must be at least one row");
  const auto strings =
      std::make_shared<Strings>(count, std::move(row_at), format.input, options, tokenizer);
  return {strings, strings->is_chat};
}

}  // namespace snug::data
