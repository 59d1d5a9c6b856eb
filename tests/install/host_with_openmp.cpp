// A host that has the system's C++ library and GNU's OpenMP running before it loads Snug.
#include <dlfcn.h>
#include <omp.h>
#include <snug/snug.h>

#include <iostream>

int main(int /*count*/, char** words) {
  int threads = 0;
  omp_set_num_threads(3);
#pragma omp parallel reduction(+ : threads)
  ++threads;

  void* snug = dlopen(words[1], RTLD_LAZY | RTLD_GLOBAL);
  snug_trainer* trainer = nullptr;
  const auto open = reinterpret_cast<decltype(&snug_open)>(dlsym(snug, "snug_open"));
  const auto step = reinterpret_cast<decltype(&snug_step_data)>(dlsym(snug, "snug_step_data"));
  double loss = 0;
  if (snug == nullptr || open(words[2], &trainer) != SNUG_DONE) return 1;
  for (int update = 0; update < 2; ++update)
    if (step(trainer, &loss) != SNUG_DONE) return 1;

#pragma omp parallel reduction(+ : threads)
  ++threads;
  std::cout.precision(17);
  std::cout << threads << " threads, loss " << loss << '\n';
}
