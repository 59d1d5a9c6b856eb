# pip brings CMake, but neither a compiler for modules nor Boost. So a wheel is built with what ./dev
# installs, unless CMAKE_CXX_COMPILER is given. CXX is no sign: the build backend always sets it.
execute_process(COMMAND "${CMAKE_CURRENT_LIST_DIR}/../dev" run printenv CMAKE_PREFIX_PATH
  OUTPUT_VARIABLE toolchain OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_C_COMPILER "${toolchain}/bin/clang")
set(CMAKE_CXX_COMPILER "${toolchain}/bin/clang++")
set(SNUG_PRECOMPILE ON CACHE BOOL "")
set(Boost_ROOT "${toolchain}")
