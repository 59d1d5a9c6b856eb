// All of Snug's OpenMP. It stands outside the module, whose interface would otherwise have to be
// compiled a second time for its flag.
#pragma once

namespace snug::team {

/// The threads that OpenMP's settings give a parallel region.
int default_size();

/// While it lives, oneDNN starts no team from this thread. Outside a parallel region it makes
/// OpenMP dismiss its threads, which slows the next fork, so only calls of oneDNN take it.
class SerialLibraries {
 public:
  SerialLibraries();
  SerialLibraries(const SerialLibraries&) = delete;
  ~SerialLibraries();

 private:
  int saved_;
};

/// All the `threads` wake even for fewer `parts`, since to resize a team is slow and allocates.
void run(int threads, int parts, void (*body)(const void* context, int part), const void* context);

}  // namespace snug::team
