// Pictures of a run: the HTML page and the Chrome trace. Both go to disk as they are made, so that
// they fit in the run's budget.
export module snug.charts;

export import :document;
export import :memory_map;
export import :page;
export import :series;
export import :trace;
