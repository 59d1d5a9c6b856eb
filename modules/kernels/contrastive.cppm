export module snug.kernels:contrastive;

import snug.core;
import :memory;

export namespace snug::kernels {

/// A batch of unit vectors, [rows, texts, width]. A row's first is its anchor, and its second is
/// the one that the anchor should choose among all that are no anchors.
struct Contrast {
  Index rows;
  Index texts;
  Index width;
};

struct ContrastScore {
  double loss = 0;  ///< the sum of the rows' cross-entropies
  Index hits = 0;
};

/// With in-batch negatives (Henderson et al., 2017), over cosines times 20 as in
/// sentence-transformers. `gradients` is shaped like `vectors`, or null. It multiplies in float32.
ContrastScore contrastive_loss(const Cpu& cpu, const Contrast& batch, const float* vectors,
                               float* gradients, Scratch scratch);

/// With that of the threads, and enough for fewer rows too.
Bytes contrastive_scratch(const Cpu& cpu, const Contrast& batch);

}  // namespace snug::kernels
