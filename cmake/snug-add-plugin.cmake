# snug_add_plugin(<target> <source>... [OPTIMIZER] [OUTPUT_NAME <name>] [FOLDER <folder>])
# Builds <target>.so from C or C++, against the SDK alone, with only its entries exported. An
# OPTIMIZER in C++ gets xtensor and xsimd, and is compiled once for each instruction set.
function(snug_add_plugin target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMIZER" "OUTPUT_NAME;FOLDER" "")
  add_library(${target} MODULE ${arg_UNPARSED_ARGUMENTS})
  _snug_compile_plugin(${target})
  set_target_properties(${target} PROPERTIES
    PREFIX ""
    OUTPUT_NAME "$<IF:$<BOOL:${arg_OUTPUT_NAME}>,${arg_OUTPUT_NAME},${target}>")
  if(arg_FOLDER)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${arg_FOLDER}")
  endif()
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin-exports.map")
  if(NOT arg_OPTIMIZER)
    return()
  endif()

  target_link_libraries(${target} PRIVATE snug::xtensor)
  set_target_properties(${target} PROPERTIES SNUG_PLAIN_HEADERS ON)
  # Fused products would round differently in the elements that are left over from whole batches.
  target_compile_options(${target} PRIVATE -fno-math-errno -ffp-contract=off)
  # A sanitizer would take minutes over the rest, which has the same source.
  if(SNUG_SANITIZE)
    return()
  endif()
  # An expression is quick only if all of it is inlined, its destructors too.
  set(inlining "SHELL:-mllvm -inline-threshold=2000" "SHELL:-mllvm -inline-cold-callsite-threshold=500")
  target_compile_options(${target} PRIVATE
    $<$<NOT:$<CONFIG:Debug>>:-O3> "$<$<CXX_COMPILER_ID:Clang>:${inlining}>")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    _snug_add_variant(${target} avx2 "${arg_UNPARSED_ARGUMENTS}" -mavx2 -mfma)
    _snug_add_variant(${target} avx512 "${arg_UNPARSED_ARGUMENTS}"
      -mavx512f -mavx512cd -mavx512dq -mavx512bw -mfma)
  endif()
endfunction()

function(_snug_compile_plugin target)
  target_link_libraries(${target} PRIVATE snug::sdk)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11
    CXX_STANDARD 20
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON
    CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Compiles a plugin's sources again with other flags, into one object that shares no symbol with the
# rest: of an inline function the linker would keep one copy, perhaps one that the processor cannot
# run. For the same reason its globals are constructed by its entry, and not as the library loads.
function(_snug_add_variant target isa sources)
  set(variant ${target}_${isa})
  add_library(${variant} OBJECT ${sources} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin-variant.cpp")
  _snug_compile_plugin(${variant})
  set_target_properties(${variant} PROPERTIES SNUG_PLAIN_HEADERS ON)
  target_include_directories(${variant} SYSTEM PRIVATE
    "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  target_compile_definitions(${variant} PRIVATE
    "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>"
    SNUG_VARIANT="${isa}" SNUG_VARIANT_ENTRY=snug_plugin_entry_${isa})
  set_property(TARGET ${variant} PROPERTY COMPILE_OPTIONS
    "$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>" ${ARGN} -fno-lto
    $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

  set(object "${CMAKE_CURRENT_BINARY_DIR}/${variant}.o")
  add_custom_command(OUTPUT "${object}" DEPENDS ${variant} $<TARGET_OBJECTS:${variant}>
    COMMAND "${CMAKE_CXX_COMPILER}" -r -nostdlib -Wl,--force-group-allocation
            $<TARGET_OBJECTS:${variant}> -o "${object}"
    COMMAND "${CMAKE_OBJCOPY}" --keep-global-symbol=snug_plugin_entry_${isa}
            --rename-section .init_array=snug_init_${isa} "${object}"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE "${object}")
endfunction()
