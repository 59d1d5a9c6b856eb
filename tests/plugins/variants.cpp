// Names its state after the instruction set that its copy was compiled for.
#include <snug/plugin.h>

#include <string>

// Each copy must keep its own of these two, although the linker would merge them.
[[gnu::noinline]] inline const char* instruction_set() {
#ifdef __AVX512F__
  return "avx512";
#elif defined(__AVX2__)
  return "avx2";
#else
  return "baseline";
#endif
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a plugin's author may write one.
inline const std::string state_name = std::string("built_for_") + instruction_set() + SUFFIX;

namespace {

snug_status lay_out(const void* /*self*/, const snug_layout_request* request) {
  const snug_state state{sizeof state, SNUG_STATE_FLOAT32, state_name.c_str(), 1};
  request->add_state(request->host, &state);
  return SNUG_OK;
}

constexpr snug_optimizer calls{
    .size = sizeof(snug_optimizer),
    .create = [](const snug_optimizer_setup*, void**) -> snug_status { return SNUG_OK; },
    .destroy = [](void*) {},
    .lay_out = lay_out,
    .update = [](const void*, const snug_piece*) -> snug_status { return SNUG_OK; }};

}  // namespace

const snug_plugin* snug_plugin_entry(uint32_t /*host_abi_version*/) {
  static const snug_plugin plugin{.size = sizeof plugin,
                                  .abi_version = SNUG_ABI_VERSION,
                                  .kind = SNUG_OPTIMIZER,
                                  .name = "variants",
                                  .description = "For tests.",
                                  .optimizer = &calls};
  return &plugin;
}
