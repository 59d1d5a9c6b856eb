/* Normalised gradient descent in plain C. Its option "fault" names a rule that it then breaks. */
#include <math.h>
#include <snug/plugin.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char fault[32];
  uint64_t calls;
} descent;

static int has(const void* self, const char* fault) {
  return strcmp(((const descent*)self)->fault, fault) == 0;
}

static snug_status create(const snug_optimizer_setup* setup, void** self) {
  descent* made = calloc(1, sizeof *made);
  const char* fault = setup->options->items[0]->string;
  for (size_t i = 0; fault[i] && i + 1 < sizeof made->fault; ++i) made->fault[i] = fault[i];
  *self = made;
  return SNUG_OK;
}

static snug_status lay_out(const void* self, const snug_layout_request* request) {
  const snug_state count = {sizeof count, has(self, "dtype") ? 9 : SNUG_STATE_UINT16,
                            has(self, "name") ? "a/b" : "count", has(self, "block") ? 3 : 8};
  const snug_state whole = {sizeof whole, SNUG_STATE_FLOAT32, "whole", 0};
  request->add_state(request->host, &count);
  if (has(self, "twice")) request->add_state(request->host, &count);
  if (has(self, "whole")) request->add_state(request->host, &whole);
  request->ask_passes(request->host, has(self, "passes") ? 99 : 1, 1);
  return SNUG_OK;
}

static snug_status measure(const void* self, const snug_piece* piece) {
  if (has(self, "assigns")) piece->sums[0] = 0;
  if (has(self, "early")) piece->weight[0] = 1;
  float squares = 0;
  for (uint64_t i = 0; i < piece->count; ++i) {
    const float gradient = piece->gradient[i] * piece->gradient_scale;
    squares += gradient * gradient;
  }
  piece->sums[0] += squares;
  return SNUG_OK;
}

static snug_status update(const void* self, const snug_piece* piece) {
  uint16_t* counts = piece->state[0].data;
  for (uint64_t i = 0; i < piece->state[0].count + has(self, "past"); ++i) counts[i] += 300;
  const float scale = has(self, "unscaled") ? 1 : piece->gradient_scale;
  const float rate = (float)piece->learning_rate * scale / (sqrtf(piece->statistics[0]) + 1);
  for (uint64_t i = 0; i < piece->count; ++i) {
    const uint16_t count = counts[i / 8];
    piece->weight[i] -= rate * piece->gradient[i] * 300 / (float)count;
  }

  if (has(self, "before")) piece->weight[-1] = 0;
  if (has(self, "absolute")) piece->weight[piece->first] = 0;
  if (has(self, "peeks")) piece->weight[0] = piece->weight[piece->count];
  if (has(self, "gradient")) *(float*)piece->gradient = 7;
  if (has(self, "remembers")) piece->weight[0] = (float)++((descent*)self)->calls;
  if (has(self, "infinite")) piece->weight[0] = INFINITY;
  if (!has(self, "fails") || piece->update < 3) return SNUG_OK;
  piece->explain(piece->host, "out of steam");
  return SNUG_INTERNAL_ERROR;
}

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const snug_option fault = {sizeof fault, SNUG_STRING, "fault", "\"\"", "what to do wrong"};
  static const snug_option* const options[] = {&fault};
  static const snug_optimizer calls = {sizeof calls, 0.5,     0.25,   0,      create,
                                       free,         lay_out, update, measure};
  static const snug_plugin plugin = {.size = sizeof plugin,
                                     .abi_version = SNUG_ABI_VERSION,
                                     .kind = SNUG_OPTIMIZER,
                                     .name = "descent",
                                     .description = "For tests.",
                                     .options = options,
                                     .option_count = 1,
                                     .optimizer = &calls};
  return host_abi_version >= SNUG_ABI_VERSION ? &plugin : NULL;
}
