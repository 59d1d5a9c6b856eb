// A run's samples, as its model gets them.
module;
#include <cstdint>
#include <string>
#include <vector>

export module snug.jobs:inspect;

import snug.config;
import snug.report;

export namespace snug {

/// Rows and windows of text have tokens. Any other sample has numbers.
struct InspectedRow {
  /// The bytes of tokens that are all trained, or all not.
  struct Span {
    std::string text;
    bool trained = false;
  };

  std::vector<std::int32_t> ids;
  std::vector<bool> trained;  ///< whether each id is a target
  std::vector<Span> spans;
  std::vector<double> inputs;
  std::vector<double> targets;
  std::string label;  ///< of a classifier's text or picture
};

struct Inspection {
  std::string form;      ///< of the first row; else "windows" of text, or the data's format
  bool is_chat = false;  ///< the rows are in the layout of the model's chat template
  std::vector<InspectedRow> rows;
  Index samples = 0;                ///< to train on
  Index held_out = 0;               ///< beside those
  std::vector<std::string> labels;  ///< of a classifier of texts or pictures
  std::vector<std::string> text_columns;
  std::string target;
  Index texts_per_row = 1;

  // Of text, with what is held out, and after any truncation.
  Index truncated = 0;
  Index left_out = 0;
  Index tokens = 0;
  Index trained_tokens = 0;
  // The sequence that holds half of the samples, 99% of them, and all.
  Index median = 0;
  Index percentile_99 = 0;
  Index longest = 0;
};

/// With the first `rows` training samples, in the order of the file. It reads no weights.
Inspection inspect_run(config::Run run, Index rows, const Notice& notice);

/// Trained text is between ⟦ and ⟧. Those two, a backslash and all that does not show are escaped.
std::string to_text(const InspectedRow& row);
std::string to_text(const Inspection& inspection);
std::string to_json(const Inspection& inspection);

}  // namespace snug
