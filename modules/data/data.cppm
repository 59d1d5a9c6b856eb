// File formats and data sets. Everything streams through small buffers, whatever a file's size.
export module snug.data;

export import snug.os;
export import :array;
export import :checksum;
export import :dataset;
export import :jsonl;
export import :loader;
export import :order;
export import :preparation;
export import :safetensors;
export import :split;
export import :table;
export import :text;
export import :tokenizer;
export import :unicode;
