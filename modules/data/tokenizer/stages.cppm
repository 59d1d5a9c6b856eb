// Encoding is a chain of stages. Each changes or cuts pieces of text for the next, and holds
// back only what further text could change.
module;
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer:stages;

import snug.tokenizer;
import :characters;
import :config;
import :rules;
import :steps;
import :vocabulary;

namespace snug::data::tokenization {

class Stage {
 public:
  virtual ~Stage() = default;

  /// Takes the next whole characters of a piece, which ends with them if they are the `last`.
  /// By then all its ids are given. An empty piece counts for nothing.
  virtual void write(std::string_view text, bool last) = 0;
};

/// A stage that is shown again what it could not decide on, with more text after it.
class Scanner : public Stage {
 public:
  void write(std::string_view text, bool last) final;

 private:
  /// Returns how many bytes it is done with: all, if they are the `last`.
  virtual std::size_t scan(std::string_view text, bool last) = 0;

  std::string held_;
  std::size_t undecided_ = 0;
};

/// Throws Unencodable if `text` is too long to be worked on as one.
void check_length(std::string_view text);

/// Where in a text the stages are. Each waits for those after it at the end of a piece, so they
/// agree on this.
enum class Place {
  Start,      ///< nothing has been given or dropped
  Following,  ///< at the start of a text that goes on from the middle of another's piece
  Later
};

/// What the stages of one chain share.
struct ChainState {
  std::function<void(Token)> take;
  Place place = Place::Start;
  Bytes allowance = 0;  ///< for what Replace steps write, which could else grow exponentially

  void give(Token token) {
    place = Place::Later;
    take(token);
  }
  void leave_start() {
    if (place == Place::Start) place = Place::Later;
  }
};

using StagePtr = std::unique_ptr<Stage>;

// A stage refers to its arguments, which must outlive it.

/// Gives the ids of added tokens, and passes on the text between them.
StagePtr extracting(const AddedTokens& added, ChainState& state, StagePtr next);
StagePtr applying(const Split& step, ChainState& state, StagePtr next);
StagePtr applying(const Replace& step, ChainState& state, StagePtr next);
StagePtr applying(const Prepend& step, ChainState& state, StagePtr next);
StagePtr applying(const Strip& step, ChainState& state, StagePtr next);
StagePtr applying(const NormalForm& step, ChainState& state, StagePtr next);
StagePtr applying(const Lowercase& step, ChainState& state, StagePtr next);
StagePtr applying(const StripAccents& step, ChainState& state, StagePtr next);
StagePtr applying(const SpaceChinese& step, ChainState& state, StagePtr next);
StagePtr applying(const SplitWords& step, ChainState& state, StagePtr next);
/// Cuts pieces where no merge can join them.
StagePtr segmenting(const Rules& rules, StagePtr next);
// These give the ids of each piece, as one word: by BPE, and by WordPiece.
StagePtr merging(const Rules& rules, ChainState& state);
StagePtr matching(const Vocabulary& vocabulary, const WordPiece& model, ChainState& state);

/// All the stages of a tokenizer.
class Pipeline {
 public:
  Pipeline(const Rules& rules, std::function<void(Token)> take);
  Pipeline(const Pipeline&) = delete;

  /// For the next text.
  void start_at(Place place) { state_.place = place; }
  /// Takes the next whole characters of a text, which ends with them if they are the `last`.
  void write(std::string_view text, bool last);

 private:
  ChainState state_;
  StagePtr first_;
};

/// A short text after the normalizers. Throws Unencodable.
std::string normalized(const std::vector<Step>& normalizers, std::string_view text);

}  // namespace snug::data::tokenization
