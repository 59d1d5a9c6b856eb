// From a run file's data keys to the batches that a trainer takes.
export module snug.datasets;

export import :formats;
export import :holdout;
export import :pictures;
export import :prompts;
export import :schema;
export import :sources;
export import :texts;
export import :training_data;
