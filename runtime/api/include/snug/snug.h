/* Snug's C API; see docs/reference/c-api.md.
 *
 * Errors.  A call that does not return SNUG_DONE leaves a message for snug_last_error.
 * Threads. Use each trainer from one thread at a time. Separate trainers share nothing.
 * Strings  are UTF-8 and end with a zero. Snug keeps no pointer that it is given.
 */
#ifndef SNUG_H
#define SNUG_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same as the command's exit statuses. */
typedef int32_t snug_result;
enum { SNUG_DONE = 0, SNUG_FAILED = 1, SNUG_BAD_INPUT = 2, SNUG_DOES_NOT_FIT = 3 };

/* These two are of this thread's latest failure, and last until its next one. */
const char* snug_last_error(void);
/* After SNUG_DOES_NOT_FIT, the smallest budget that works; else 0. */
int64_t snug_last_minimum_budget(void);

/* ---- Arrays ---- */

enum { SNUG_FLOAT32 = 0, SNUG_FLOAT64 = 1, SNUG_INT32 = 2, SNUG_INT64 = 3, SNUG_UINT8 = 4 };

/* Its first axis is the samples. */
typedef struct snug_array {
  const void* data;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null for row-major */
} snug_array;

/* Row-major, and in the trainer's own memory, so writing to it sets the weight. It is valid until
 * the trainer plans anew or is destroyed. A quantised weight has no values here. */
typedef struct snug_weight {
  const char* name;
  float* values;
  int64_t count;
  int32_t rank;
  const int64_t* shape;
} snug_weight;

/* What a line of a JSONL file would hold. With a null prompt, the completion is the whole text. */
typedef struct snug_text_row {
  const char* prompt;
  const char* completion;
} snug_text_row;

/* ---- Training ---- */

typedef struct snug_trainer snug_trainer;

/* `json` has the keys of a run file, of which only "model" is required. */
snug_result snug_create(const char* json, snug_trainer** trainer);
/* The same for each rank of the MPI_Comm at `communicator`; see docs/guide/distributed.md. */
snug_result snug_create_on_ranks(const char* json, const void* communicator,
                                 snug_trainer** trainer);
/* From a run file, whose data it reads too, for snug_step_data and snug_evaluate_data. */
snug_result snug_open(const char* run_file, snug_trainer** trainer);
void snug_destroy(snug_trainer* trainer);
/* A line for each so far, such as for a key of the JSON that the trainer does not use. The text
 * lasts until the next call of this. */
const char* snug_warnings(snug_trainer* trainer);

/* One update, from at most train.batch samples. `loss` may be null. */
snug_result snug_step(snug_trainer* trainer, const snug_array* inputs, const snug_array* targets,
                      double* loss);
/* The samples that the accumulation schedule asks of the next step. */
snug_result snug_next_batch(snug_trainer* trainer, int64_t* samples);
/* Either result may be null. The accuracy is NaN for a regression or a transformer. */
snug_result snug_evaluate(snug_trainer* trainer, const snug_array* inputs,
                          const snug_array* targets, double* loss, double* accuracy);

/* The same two for strings, and for the data of a run file. */
snug_result snug_step_text(snug_trainer* trainer, const snug_text_row* rows, int64_t count,
                           double* loss);
snug_result snug_evaluate_text(snug_trainer* trainer, const snug_text_row* rows, int64_t count,
                               double* loss);
snug_result snug_step_data(snug_trainer* trainer, double* loss);
snug_result snug_evaluate_data(snug_trainer* trainer, double* loss, double* accuracy);
/* Not 0 once it has done the run's train.steps, or its train.epochs of that data. */
int32_t snug_finished(const snug_trainer* trainer);

/* The floats of one sample's output. */
int64_t snug_output_size(const snug_trainer* trainer);
/* Writes the outputs, row-major, to room for `capacity` floats. */
snug_result snug_predict(snug_trainer* trainer, const snug_array* inputs, float* outputs,
                         int64_t capacity);

int64_t snug_weight_count(const snug_trainer* trainer);
/* Views, which need every weight in the arena as float32. The first may plan anew for that. */
snug_result snug_weight_at(snug_trainer* trainer, int64_t index, snug_weight* weight);
snug_result snug_find_weight(snug_trainer* trainer, const char* name, snug_weight* weight);
/* The same without a view, so `values` is null. */
snug_result snug_describe_weight(const snug_trainer* trainer, int64_t index, snug_weight* weight);
/* Copies of all `count` values, wherever a weight is and however it is stored. */
snug_result snug_read_weight(snug_trainer* trainer, const char* name, float* values, int64_t count);
snug_result snug_write_weight(snug_trainer* trainer, const char* name, const float* values,
                              int64_t count);

/* A snapshot, or the weights alone as safetensors. snug_load opens either, and
 * snug_load_weights takes only the weights from either. A LoRA snapshot leaves out the
 * frozen weights, which loading reads from the folder of model.path. */
snug_result snug_save(snug_trainer* trainer, const char* path);
snug_result snug_save_weights(snug_trainer* trainer, const char* path);
snug_result snug_load(snug_trainer* trainer, const char* path);
snug_result snug_load_weights(snug_trainer* trainer, const char* path);
/* A folder as the command's output has it, with any adapter merged in. */
snug_result snug_save_model(snug_trainer* trainer, const char* folder);
/* A LoRA adapter alone, as PEFT loads it. */
snug_result snug_save_adapter(snug_trainer* trainer, const char* folder);

/* Plans anew, and hands memory back to the system. After SNUG_DOES_NOT_FIT the old plan stays. */
snug_result snug_set_budget(snug_trainer* trainer, int64_t bytes);

/* ---- Text. A `text` that a call gives is to be freed with snug_free, or else is null. ---- */

/* Sets `count` to the number of the text's tokens, and writes the first `capacity` of them. */
snug_result snug_encode(snug_trainer* trainer, const char* text, int32_t* ids, int64_t capacity,
                        int64_t* count);
snug_result snug_decode(snug_trainer* trainer, const int32_t* ids, int64_t count, char** text);

/* A field that is 0 takes its default. Later releases only append fields. */
typedef struct snug_generate_options {
  uint64_t struct_size; /* sizeof(snug_generate_options) */
  int64_t tokens;       /* the most new ones; by default 64 */
  double temperature;   /* by default the likeliest token is taken */
  int64_t top_k;
  const uint64_t* seed; /* by default the run's */
  /* Gets each new token, and the whole characters that it completes. 0 stops the text there. */
  int32_t (*on_token)(void* user, int32_t id, const char* text);
  void* user;
  double top_p;
} snug_generate_options;

/* Continues a prompt, and gives the new text. `options` and `text` may be null. It plans anew if it
 * has no room for that much context yet, which snug_reserve_context makes ahead. */
snug_result snug_generate(snug_trainer* trainer, const char* prompt,
                          const snug_generate_options* options, char** text);
snug_result snug_reserve_context(snug_trainer* trainer, int64_t tokens);

/* ---- Planning. Each gives a JSON object, to be freed with snug_free, or else null. ---- */

/* The trainer's plan, as `snug plan --json` prints one. */
snug_result snug_plan(const snug_trainer* trainer, char** json);
/* The plan that snug_create would make, without its memory. */
snug_result snug_estimate(const char* run_json, char** json);
/* As `snug solve --json`. A null `strategy` takes the best of all. */
snug_result snug_solve(const char* problem_json, int64_t budget, const char* strategy,
                       double seconds, char** json);
void snug_free(char* text);

#ifdef __cplusplus
}
#endif

#endif /* SNUG_H */
