// What a data set is, whatever its format, and the order in which it is read.
export module snug.dataset;

export import snug.os;
export import :order;
export import :samples;
export import :split;
