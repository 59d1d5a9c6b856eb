// Gradient accumulation for a training loop of one's own; see docs/guide/own-loop.md.
export module snug.accumulate;

export import snug.core;
export import :accumulator;
export import :arrays;
export import :sizes;
export import :sums;
