/* PNG through libpng. As in Pillow, alpha is dropped and no gamma or profile is applied. */
#include <png.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "codecs.h"

typedef struct Decoder {
  png_structp png;
  png_infop info;
  int64_t next;
  /* The last pass of an interlaced picture is its odd rows, so only these have to be held. */
  uint8_t* even_rows;
} Decoder;

static _Noreturn void on_error(png_structp png, const char* fault) {
  snug_set_fault(png_get_error_ptr(png), fault);
  png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char* warning) {
  (void)png;
  (void)warning;
}

static void read_bytes(png_structp png, png_bytep into, size_t size) {
  FILE* file = png_get_io_ptr(png);
  if (fread(into, 1, size, file) != size)
    png_error(png, feof(file) ? "the file is cut short" : "the file cannot be read");
}

static int64_t bytes_of_even_rows(const snug_picture* picture) {
  return (picture->height + 1) / 2 * picture->width * 3;
}

static void read_header(snug_picture* picture, FILE* file) {
  const Decoder* self = picture->decoder;
  png_set_read_fn(self->png, file, read_bytes);
  /* Texts and profiles would be unpacked into memory. */
  png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  png_read_info(self->png, self->info);
  picture->width = png_get_image_width(self->png, self->info);
  picture->height = png_get_image_height(self->png, self->info);
  picture->needs_whole = png_get_interlace_type(self->png, self->info) != PNG_INTERLACE_NONE;
  /* libpng keeps two rows, of at most 8 bytes a pixel. */
  picture->bytes = picture->width * 16 + (picture->needs_whole ? bytes_of_even_rows(picture) : 0);
}

static int32_t open_png(snug_picture* picture, FILE* file) {
  picture->decoder = calloc(1, sizeof(Decoder));
  Decoder* const self = picture->decoder;
  if (!self) return snug_set_fault(picture, "out of memory");
  self->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, picture, on_error, on_warning);
  self->info = png_create_info_struct(self->png);
  if (!self->info) return snug_set_fault(picture, "libpng could not start");
  if (setjmp(png_jmpbuf(self->png))) return 0;
  read_header(picture, file);
  return 1;
}

static void start(const snug_picture* picture) {
  Decoder* self = picture->decoder;
  png_set_expand(self->png);
  png_set_strip_16(self->png);
  png_set_strip_alpha(self->png);
  png_set_gray_to_rgb(self->png);
  const int passes = png_set_interlace_handling(self->png);
  png_read_update_info(self->png, self->info);
  if (!picture->needs_whole) return;
  self->even_rows = malloc(bytes_of_even_rows(picture));
  if (!self->even_rows) png_error(self->png, "out of memory");
  for (int pass = 0; pass + 1 < passes; ++pass)
    for (int64_t y = 0; y < picture->height; ++y)
      png_read_row(self->png, y % 2 == 0 ? self->even_rows + y / 2 * picture->width * 3 : NULL,
                   NULL);
}

static void next_row(const snug_picture* picture, uint8_t* row) {
  Decoder* self = picture->decoder;
  const int64_t y = self->next++;
  if (y == 0) start(picture);
  png_read_row(self->png, row, NULL);
  if (self->even_rows && y % 2 == 0)
    memcpy(row, self->even_rows + y / 2 * picture->width * 3, picture->width * 3);
}

static int32_t read_png_row(snug_picture* picture, uint8_t* row) {
  if (setjmp(png_jmpbuf(((Decoder*)picture->decoder)->png))) return 0;
  next_row(picture, row);
  return 1;
}

static void close_png(snug_picture* picture) {
  Decoder* self = picture->decoder;
  if (!self) return;
  png_destroy_read_struct(&self->png, &self->info, NULL);
  free(self->even_rows);
  free(self);
}

const snug_codec snug_png_codec = {open_png, read_png_row, close_png};
