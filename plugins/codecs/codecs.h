#ifndef SNUG_CODECS_INTERNAL_H
#define SNUG_CODECS_INTERNAL_H

#include "snug_codecs.h"

extern const snug_codec snug_jpeg_codec;
extern const snug_codec snug_png_codec;

/* Returns 0, as a call that fails does. */
int32_t snug_set_fault(snug_picture* picture, const char* fault);

#endif /* SNUG_CODECS_INTERNAL_H */
