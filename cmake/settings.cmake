# One set of flags for every target: CMake compiles a module's interface once per distinct set.
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# The runtime looks for the shipped plugins here, relative to the folder above its own.
set(SNUG_PLUGIN_FOLDER lib/snug/plugins)
set(SNUG_RANKS_FOLDER lib/snug/ranks)
set(SNUG_CODECS_FOLDER lib/snug/codecs)
# `import snug;` needs the interfaces of these.
set(SNUG_PUBLIC_MODULES accumulate core embed pool report sampling schedule store)

add_compile_options(-pthread -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
add_link_options(-pthread)
if(SNUG_WERROR)
  add_compile_options(-Werror)
endif()

if(SNUG_SANITIZE)
  add_compile_options(-fsanitize=${SNUG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SNUG_SANITIZE})
endif()

option(SNUG_FUZZ "Link the fuzz targets with libFuzzer" OFF)
if(SNUG_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link
                      "-fsanitize-coverage-allowlist=${PROJECT_SOURCE_DIR}/tests/fuzz/covered.txt")
endif()
