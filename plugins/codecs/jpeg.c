/* JPEG through libjpeg-turbo, with the settings that Pillow uses. */
#include <setjmp.h>
#include <stdlib.h>

#include "codecs.h"

/* These need FILE, and the second needs the first. */
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

/* Encoders write about ten. Each takes a pass over the picture, however few bytes it has. */
enum { most_scans = 100 };

typedef struct Decoder {
  struct jpeg_decompress_struct jpeg; /* first, so that a callback finds the rest */
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf failed;
  snug_picture* picture;
  JSAMPARRAY cmyk;
  boolean has_started;
  boolean notices_missing_data; /* so the file's last marker is not needed */
  boolean has_ended;
} Decoder;

static _Noreturn void fail(Decoder* self, const char* fault) {
  snug_set_fault(self->picture, self->has_ended ? "the file is cut short" : fault);
  longjmp(self->failed, 1);
}

static _Noreturn void on_error(j_common_ptr jpeg) {
  char fault[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, fault);
  fail((Decoder*)jpeg, fault);
}

/* libjpeg only warns where it makes up pixels. Its other warnings are common in cameras' files. */
static void on_message(j_common_ptr jpeg, int level) {
  Decoder* self = (Decoder*)jpeg;
  const int code = jpeg->err->msg_code;
  if (level >= 0) return;
  if (code == JWRN_JPEG_EOF) self->has_ended = TRUE;
  if ((self->has_ended && !self->notices_missing_data) || code == JWRN_HIT_MARKER ||
      code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE || code == JWRN_MUST_RESYNC)
    on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
  Decoder* self = (Decoder*)jpeg;
  if (self->jpeg.input_scan_number > most_scans) fail(self, "it has more than 100 scans");
}

/* A few strips of blocks, and with several scans every coefficient. */
static int64_t bytes_to_decode(const struct jpeg_decompress_struct* jpeg, boolean needs_whole) {
  int64_t bytes = 0;
  for (int index = 0; index < jpeg->num_components; ++index) {
    const jpeg_component_info* part = &jpeg->comp_info[index];
    const int64_t columns = (int64_t)part->width_in_blocks + part->h_samp_factor;
    const int64_t rows = (int64_t)part->height_in_blocks + part->v_samp_factor;
    bytes += columns * DCTSIZE * part->v_samp_factor * (DCTSIZE + 2);
    bytes += (int64_t)jpeg->image_width * (jpeg->max_v_samp_factor + 1);
    if (needs_whole)
      bytes += rows * (columns * (int64_t)sizeof(JBLOCK) + (int64_t)sizeof(JBLOCKROW));
  }
  return bytes;
}

static void read_header(Decoder* self, FILE* file) {
  struct jpeg_decompress_struct* jpeg = &self->jpeg;
  jpeg_create_decompress(jpeg);
  self->progress.progress_monitor = on_progress;
  jpeg->progress = &self->progress;
  jpeg_stdio_src(jpeg, file);
  jpeg_read_header(jpeg, TRUE);
  jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
  const boolean needs_whole = jpeg_has_multiple_scans(jpeg);
  self->notices_missing_data = !needs_whole && !jpeg->arith_code;
  self->picture->width = jpeg->image_width;
  self->picture->height = jpeg->image_height;
  self->picture->needs_whole = needs_whole;
  self->picture->bytes = bytes_to_decode(jpeg, needs_whole);
}

static int32_t open_jpeg(snug_picture* picture, FILE* file) {
  picture->decoder = calloc(1, sizeof(Decoder));
  Decoder* const self = picture->decoder;
  if (!self) return snug_set_fault(picture, "out of memory");
  self->picture = picture;
  self->jpeg.err = jpeg_std_error(&self->errors);
  self->errors.error_exit = on_error;
  self->errors.emit_message = on_message;
  if (setjmp(self->failed)) return 0;
  read_header(self, file);
  return 1;
}

/* Inks are stored inverted, as Adobe's programs began to. */
static void cmyk_to_rgb(const uint8_t* cmyk, uint8_t* rgb, int64_t width) {
  for (int64_t x = 0; x < width; ++x, cmyk += 4, rgb += 3)
    for (int channel = 0; channel < 3; ++channel)
      rgb[channel] = (uint8_t)((cmyk[channel] * cmyk[3] + 127) / 255);
}

static void next_row(Decoder* self, uint8_t* row) {
  struct jpeg_decompress_struct* jpeg = &self->jpeg;
  if (!self->has_started) {
    self->has_started = TRUE;
    jpeg_start_decompress(jpeg);
    if (jpeg->out_color_space == JCS_CMYK)
      self->cmyk =
          jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
  }
  jpeg_read_scanlines(jpeg, self->cmyk ? self->cmyk : &row, 1);
  if (self->cmyk) cmyk_to_rgb(self->cmyk[0], row, jpeg->output_width);
}

static int32_t read_jpeg_row(snug_picture* picture, uint8_t* row) {
  Decoder* const self = picture->decoder;
  if (setjmp(self->failed)) return 0;
  next_row(self, row);
  return 1;
}

static void close_jpeg(snug_picture* picture) {
  Decoder* self = picture->decoder;
  if (self) jpeg_destroy_decompress(&self->jpeg);
  free(self);
}

const snug_codec snug_jpeg_codec = {open_jpeg, read_jpeg_row, close_jpeg};
