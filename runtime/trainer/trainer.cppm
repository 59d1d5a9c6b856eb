// From a config to a trained model.
export module snug.trainer;

export import :budget;
export import :engine;
export import :fit;
export import :jobs;
export import :network;
export import :schedule;
export import :programs;
export import :provenance;
export import :reducer;
export import :together;
export import :snapshot;
export import :weights;
