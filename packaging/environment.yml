# What ./dev installs into build/wheel-env, to build and check the wheel.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12  # the first whose stable ABI is enough for nanobind
  - auditwheel=6.6.0
  - wheel
