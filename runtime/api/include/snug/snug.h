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
 * the trainer gets another budget or is destroyed. */
typedef struct snug_weight {
  const char* name;
  float* values;
  int64_t count;
  int32_t rank;
  const int64_t* shape;
} snug_weight;

/* ---- Training ---- */

typedef struct snug_trainer snug_trainer;

/* `json` has the keys of a run file, of which only "model" is required. */
snug_result snug_create(const char* json, snug_trainer** trainer);
/* The same for each rank of the MPI_Comm at `communicator`; see docs/guide/distributed.md. */
snug_result snug_create_on_ranks(const char* json, const void* communicator,
                                 snug_trainer** trainer);
void snug_destroy(snug_trainer* trainer);

/* One update, from at most train.batch samples. `loss` may be null. */
snug_result snug_step(snug_trainer* trainer, const snug_array* inputs, const snug_array* targets,
                      double* loss);
/* The samples that the accumulation schedule asks of the next step. */
snug_result snug_next_batch(snug_trainer* trainer, int64_t* samples);
/* Either result may be null. The accuracy is NaN for a regression or a transformer. */
snug_result snug_evaluate(snug_trainer* trainer, const snug_array* inputs,
                          const snug_array* targets, double* loss, double* accuracy);

/* The floats of one sample's output. */
int64_t snug_output_size(const snug_trainer* trainer);
/* Writes the outputs, row-major, to room for `capacity` floats. */
snug_result snug_predict(snug_trainer* trainer, const snug_array* inputs, float* outputs,
                         int64_t capacity);

int64_t snug_weight_count(const snug_trainer* trainer);
snug_result snug_weight_at(snug_trainer* trainer, int64_t index, snug_weight* weight);
snug_result snug_find_weight(snug_trainer* trainer, const char* name, snug_weight* weight);

/* A snapshot, or the weights alone as safetensors. snug_load opens either, and
 * snug_load_weights takes only the weights from either. */
snug_result snug_save(snug_trainer* trainer, const char* path);
snug_result snug_save_weights(snug_trainer* trainer, const char* path);
snug_result snug_load(snug_trainer* trainer, const char* path);
snug_result snug_load_weights(snug_trainer* trainer, const char* path);

/* Plans anew, and hands memory back to the system. After SNUG_DOES_NOT_FIT the old plan stays. */
snug_result snug_set_budget(snug_trainer* trainer, int64_t bytes);

/* ---- Planning. Each gives a JSON object, to be freed with snug_free, or else null. ---- */

/* The trainer's plan, as `snug plan --json` prints one. */
snug_result snug_plan(const snug_trainer* trainer, char** json);
/* The plan that snug_create would make, without its memory. */
snug_result snug_estimate(const char* run_json, char** json);
/* As `snug solve --json`. A null `strategy` takes the best of all. */
snug_result snug_solve(const char* problem_json, int64_t budget, const char* strategy,
                       double seconds, char** json);
void snug_free(char* json);

#ifdef __cplusplus
}
#endif

#endif /* SNUG_H */
