#include "codecs.h"

int32_t snug_set_fault(snug_picture* picture, const char* fault) {
  snprintf(picture->fault, sizeof picture->fault, "%s", fault);
  return 0;
}

__attribute__((visibility("default"))) const snug_codecs* snug_codecs_entry(void) {
  static const snug_codecs codecs = {SNUG_CODECS_VERSION, &snug_jpeg_codec, &snug_png_codec};
  return &codecs;
}
