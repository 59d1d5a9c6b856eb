export module snug.kernels:normalization;

import snug.core;
import :memory;

// The output may have the address of the input, and dx that of dy.
export namespace snug::kernels {

struct NormWeights {
  const float* weight;
  const float* bias;
  float epsilon;
};

struct NormGradients {
  float* dx;
  Sum dweight;
  Sum dbias;
};

/// Normalises each row of [rows, width]. With no bias, or no place for its gradient, it is RMS
/// norm.
void layer_norm(const Cpu& cpu, Index rows, Index width, const float* x, NormWeights weights,
                float* y);
void layer_norm_gradient(const Cpu& cpu, Index rows, Index width, const float* x,
                         NormWeights weights, const float* dy, NormGradients out,
                         const Epilogue& epilogue, Scratch scratch);
Bytes layer_norm_gradient_scratch(const Cpu& cpu, Index width);

/// [sets, pixels, channels], normalised in each set over its pixels and a group of channels. Group
/// norm has a set per sample. Batch norm has one set, and a group per channel.
struct ChannelGroups {
  Index sets;
  Index pixels;
  Index channels;
  Index groups;
};

/// `moments` is [sets, 2, groups]: the means, then the biased variances.
void channel_norm(const Cpu& cpu, ChannelGroups shape, const float* x, NormWeights weights,
                  float* y, float* moments, const Epilogue& epilogue, Scratch scratch);
void channel_norm_gradient(const Cpu& cpu, ChannelGroups shape, const float* x,
                           const float* moments, NormWeights weights, const float* dy,
                           NormGradients out, Scratch scratch);
/// One set, with moments that are given rather than measured.
void channel_norm_with(const Cpu& cpu, ChannelGroups shape, const float* x, const float* mean,
                       const float* variance, NormWeights weights, float* y,
                       const Epilogue& epilogue, Scratch scratch);
/// Enough for any of the three.
Bytes channel_norm_scratch(const Cpu& cpu, Index channels);

}  // namespace snug::kernels
