module snug.cli:signals;

namespace snug::cli {

/// From now on, a signal that asks the process to end, or warns that it will, is only noted. Just
/// Ctrl-C, when it comes again after a second or more, still ends it at once.
void stop_on_signals();

/// The first that came, or 0.
int stop_signal();

}  // namespace snug::cli
