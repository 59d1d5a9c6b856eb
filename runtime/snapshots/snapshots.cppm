// What a run saves and starts from: weights, snapshots, model folders and output folders.
export module snug.snapshots;

export import :fingerprint;
export import :frozen_base;
export import :frozen_files;
export import :model_folder;
export import :originals;
export import :output_folder;
export import :provenance;
export import :snapshot;
export import :tokens;
export import :validations;
export import :weights;
