# Every preset replays the corpus. The preset fuzz also links the same targets with libFuzzer.
add_library(fuzz_targets OBJECT
  fuzz/documents.cpp fuzz/images.cpp fuzz/targets.cpp fuzz/templates.cpp fuzz/tensors.cpp
  fuzz/texts.cpp fuzz/verifier.cpp)
target_include_directories(fuzz_targets PRIVATE support)
target_link_libraries(fuzz_targets PUBLIC snug_chat snug_datasets snug_images ZLIB::ZLIB)

add_executable(fuzz_replay fuzz/replay.cpp)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)
file(GLOB corpora CONFIGURE_DEPENDS fuzz/corpus/*)
foreach(corpus IN LISTS corpora)
  get_filename_component(name "${corpus}" NAME)
  add_test(NAME Corpus.${name} COMMAND fuzz_replay "${corpus}")
endforeach()

if(SNUG_FUZZ)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_targets>)
  target_link_libraries(fuzzer PRIVATE snug_chat snug_datasets snug_images ZLIB::ZLIB)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
