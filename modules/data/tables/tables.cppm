export module snug.tables;

export import snug.dataset;
export import :preparation;
export import :table;
