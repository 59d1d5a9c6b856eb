// A model's graphs for training, evaluating and predicting, and running batches through them.
export module snug.programs;

export import :engine;
export import :gradient_cache;
export import :network;
export import :program;
export import :quantizing;
export import :splitting;
