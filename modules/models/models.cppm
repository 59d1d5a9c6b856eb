// Layers and model families, with the meaning, defaults and weight names of PyTorch.
export module snug.models;

export import snug.ops;
export import :layers;
export import :lora;
export import :outline;
export import :transformer;
export import :weights;
