# What ./dev installs into build/env.
channels: [conda-forge, nodefaults]
dependencies:
  # Compilers and build tools
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - compiler-rt=22.1.0
  - llvm-tools=22.1.0
  - gxx=16.2.0
  - sysroot_linux-64=2.34  # the oldest glibc that an install runs on
  - cmake=4.4.4
  - ninja=1.13.2
  - patchelf=0.19.2
  - pyelftools=0.32
  # Libraries
  - llvm-openmp=23.1.3
  - libboost-devel=1.91.0
  - xtensor=0.27.1
  - xsimd=13.2.0
  - onednn=3.13.4=omp*
  - cli11=2.7.2
  - indicators=2.3
  - zlib=1.3.2
  - pcre2=10.47
  - libutf8proc=2.11.3
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - openmpi=5.0.11
  - python=3.11
  - nanobind=2.12.0
  # Tests and checks
  - gtest=1.18.0
  - benchmark=1.9.5
  - openblas=0.3.34=openmp*  # only to be compared with
  - numpy=2.4.6
  - pillow=12.3.0
  - jsonschema=4.26.0
  - ruff=0.16.9
  - mypy=2.3.0
