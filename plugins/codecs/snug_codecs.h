/* Between Snug and its own library of image codecs. The two ship together, so this is no part of
 * the SDK. The library is C, and calls nothing of Snug's, so no longjmp of libjpeg's or libpng's
 * ever crosses a C++ frame. */
#ifndef SNUG_CODECS_H
#define SNUG_CODECS_H

#include <stdint.h>
#include <stdio.h>

#define SNUG_CODECS_VERSION 1

typedef struct snug_picture {
  int64_t width;
  int64_t height;
  int64_t bytes;       /* the most that decoding takes */
  int32_t needs_whole; /* progressive or interlaced, so most of the picture is held at once */
  void* decoder;
  char fault[256]; /* why a call failed */
} snug_picture;

/* A call returns 0 if it fails, and then only `close` may follow. */
typedef struct snug_codec {
  /* Reads the header, and takes no memory that grows with the picture. `picture` starts zeroed, and
   * stays in its place until it is closed. */
  int32_t (*open)(snug_picture* picture, FILE* file);
  /* The next row as it is stored, with a byte each for red, green and blue. */
  int32_t (*read_row)(snug_picture* picture, uint8_t* row);
  void (*close)(snug_picture* picture);
} snug_codec;

typedef struct snug_codecs {
  int32_t version;
  const snug_codec* jpeg;
  const snug_codec* png;
} snug_codecs;

#endif /* SNUG_CODECS_H */
