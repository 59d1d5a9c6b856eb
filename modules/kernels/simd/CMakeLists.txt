# snug_add_simd(<name> <source> <flag>...) compiles vector routines for one instruction set.
function(snug_add_simd name source)
  add_library(snug_simd_${name} OBJECT ${source})
  set_target_properties(snug_simd_${name} PROPERTIES CXX_SCAN_FOR_MODULES OFF SNUG_PLAIN_HEADERS ON)
  # Optimised in every preset: a helper left out of line could be shared with another set's copy.
  target_compile_options(snug_simd_${name} PRIVATE -O3 -fno-math-errno ${ARGN})
  # Transforms are written as small functions, and are quick only if all are inlined. With a
  # sanitizer, that would take minutes to compile.
  if(NOT SNUG_SANITIZE)
    target_compile_options(snug_simd_${name} PRIVATE
      "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -inline-threshold=2000>"
      $<$<CXX_COMPILER_ID:GNU>:-finline-limit=4000>)
  endif()
  # Every set has the same source, and UBSan makes the wide ones several times as slow to compile.
  if(SNUG_SANITIZE AND ARGN)
    target_compile_options(snug_simd_${name} PRIVATE -fno-sanitize=undefined)
  endif()
  target_compile_definitions(snug_simd_${name} PRIVATE
    SNUG_SIMD_TABLE=${name} SNUG_SIMD_NAMESPACE=${name}_routines)
  target_include_directories(snug_simd_${name} PRIVATE ../../core)  # for quantized.hpp
  target_link_libraries(snug_simd_${name} PRIVATE xsimd)
  target_sources(snug_kernels PRIVATE $<TARGET_OBJECTS:snug_simd_${name}>)
endfunction()

snug_add_simd(baseline table.cpp)
snug_add_simd(emulated_bf16 pairs.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma)
  snug_add_simd(avx2 table.cpp -mavx2 -mfma)
  snug_add_simd(avx512 table.cpp ${avx512})
  snug_add_simd(avx512_bf16 pairs.cpp ${avx512} -mavx512bf16 -mamx-tile -mamx-bf16)
endif()
