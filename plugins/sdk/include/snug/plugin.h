/* The Snug plugin ABI. This header is its specification.
 *
 * A plugin is a shared library that exports the entries at the end of this file and nothing else.
 * It is native code and runs with the user's rights.
 *
 * Growth.   A struct that starts with `size` may gain fields at its end. Whoever fills it sets
 *           `size` to its sizeof; whoever reads it leaves alone what lies beyond. Lists of such
 *           structs are arrays of pointers, so their stride never changes.
 * Lifetime. What the host passes in lasts until that call returns. What a plugin passes to a
 *           callback is copied before the callback returns. The snug_plugin and all that it points
 *           to last until the library is unloaded. Neither side frees the other's memory.
 * Threads.  The host may call `plan` and `create` from several threads at once, but uses each
 *           accumulation state on one thread at a time. Call back on the thread that called you.
 * Strings   are UTF-8, end with a zero and are never null unless a field says so.
 * No exception may cross in either direction.
 */
#ifndef SNUG_PLUGIN_H
#define SNUG_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SNUG_ABI_VERSION 1u
#define SNUG_NO_INDEX UINT32_MAX

typedef uint32_t snug_status;
enum {
  SNUG_OK = 0,
  SNUG_INFEASIBLE = 1, /* proven: no answer of this strategy fits the budget */
  SNUG_NONE_FOUND = 2, /* nothing that fits was found, which proves nothing */
  SNUG_BAD_OPTIONS = 3,
  SNUG_CANCELLED = 4,
  SNUG_INTERNAL_ERROR = 5
};

/* ---- Options ---- */

enum {
  SNUG_NULL = 0,
  SNUG_BOOLEAN = 1,
  SNUG_INTEGER = 2,
  SNUG_NUMBER = 3,
  SNUG_STRING = 4,
  SNUG_LIST = 5,
  SNUG_OBJECT = 6
};

/* A JSON value. */
typedef struct snug_value {
  uint32_t size;
  uint32_t type;
  const char* key;                       /* its name, inside an object; else empty */
  int64_t integer;                       /* an integer, or a boolean as 0 or 1 */
  double number;                         /* a number or an integer */
  const char* string;                    /* a string; else empty */
  const struct snug_value* const* items; /* of a list or an object */
  uint64_t item_count;
} snug_value;

/* The host refuses unknown names and wrong types, and fills in defaults. So a plugin receives an
 * object that holds every option, in the order in which it declared them. */
typedef struct snug_option {
  uint32_t size;
  uint32_t type;
  const char* name;
  const char* default_json; /* such as "2" or "[]"; null if the user must give a value */
  const char* meaning;
} snug_option;

/* ---- The problem that a checkpointing strategy solves ---- */

enum {
  SNUG_PARAMETER = 0,
  SNUG_STATE = 1,
  SNUG_GRADIENT = 2, /* of a parameter; the gradient of an activation is an activation */
  SNUG_ACTIVATION = 3,
  SNUG_INPUT = 4
};

enum {
  SNUG_TENSOR_PERSISTENT = 1, /* always in memory, and not counted against `budget_bytes` */
  SNUG_TENSOR_RESULT = 2      /* its last copy stays until the end */
};

/* Any other copy of a tensor takes memory from the step that writes it to the last that reads it,
 * both included. */
typedef struct snug_tensor {
  uint32_t size;
  uint32_t kind;
  const char* name;
  uint64_t bytes;
  uint32_t flags;
  uint32_t producer; /* SNUG_NO_INDEX: there from the start, and cannot be rebuilt */
  /* SNUG_NO_INDEX, or the earlier version that this one is written over. That one's space passes
   * to this one, and no later step may read it. */
  uint32_t replaces;
} snug_tensor;

enum { SNUG_FORWARD = 0, SNUG_BACKWARD = 1, SNUG_UPDATE = 2 };

enum { SNUG_OP_ONCE = 1 /* it has a side effect, and runs exactly once */ };

/* The output takes over the input's space if they have one size and no later step reads that copy
 * of the input. Both are positions in the op's lists. */
typedef struct snug_in_place {
  uint32_t output;
  uint32_t input;
} snug_in_place;

typedef struct snug_op {
  uint32_t size;
  uint32_t phase;
  const char* name;
  const uint32_t* inputs; /* indices of tensors */
  uint64_t input_count;
  const uint32_t* outputs;
  uint64_t output_count;
  const snug_in_place* in_place;
  uint64_t in_place_count;
  uint64_t scratch_bytes; /* taken during its step alone */
  double cost;
  uint32_t flags;
  uint32_t layer; /* SNUG_NO_INDEX in an update, or where there are no layers */
} snug_op;

typedef struct snug_layer {
  uint32_t size;
  const char* name;
  const char* type;
  double forward_cost;
  double backward_cost;
  uint64_t output_bytes; /* what later layers read going forward */
  uint64_t saved_bytes;  /* what else its forward pass leaves for its backward pass */
  uint64_t parameter_count;
} snug_layer;

/* Two views of one program: a graph of ops, listed in a valid order, and a chain of layers. A
 * graph that is no chain has no layers. */
typedef struct snug_problem {
  uint32_t size;
  const snug_tensor* const* tensors;
  uint64_t tensor_count;
  const snug_op* const* ops;
  uint64_t op_count;
  const snug_layer* const* layers;
  uint64_t layer_count;
} snug_problem;

/* ---- Checkpointing ---- */

enum {
  SNUG_RUN_OP = 0,      /* in a graph schedule; `index` is an op */
  SNUG_RUN_FORWARD = 1, /* in a chain schedule; `index` is a layer */
  SNUG_RUN_BACKWARD = 2
};

/* A step reads the latest copy of each input, so the order alone decides what stays in memory. */
typedef struct snug_action {
  uint32_t kind;
  uint32_t index;
} snug_action;

/* A strategy answers through any of the three answer callbacks, as often as it likes. The host
 * verifies every answer and takes the fastest that fits. A strategy that cannot meet the budget
 * should still give its smallest answer: the host asks with a budget of 0 to learn the minimum. */
typedef struct snug_plan_request {
  uint32_t size;
  const snug_problem* problem;
  const snug_value* options;
  uint64_t budget_bytes;    /* for all but the persistent tensors */
  uint64_t workspace_bytes; /* the most that the plugin itself should allocate */
  uint64_t seed;
  /* A bound on search, in work that takes about this many seconds. Count steps and read no clock
   * but `seconds_left`, so that the same request with no deadline gets the same answer. */
  double effort;
  /* For a SNUG_REFINES strategy, the best graph schedule known so far; may be empty. */
  const snug_action* start;
  uint64_t start_count;

  void* host; /* the first argument of each callback */
  /* Keep the inputs of these layers, and all from the last of them on; recompute the rest once. */
  void (*keep_layers)(void* host, const uint32_t* layers, uint64_t count);
  /* Passes over layers. The host leaves out repeated ops that have a side effect or that nothing
   * reads, and adds the update. */
  void (*chain_schedule)(void* host, const snug_action* actions, uint64_t count);
  /* Every op at least once. */
  void (*graph_schedule)(void* host, const snug_action* actions, uint64_t count);
  /* Says why a status other than SNUG_OK is about to be returned. */
  void (*explain)(void* host, const char* message);

  /* An older host's request ends here: check `size` before reading on. */

  /* The time until the host's deadline: 0 once it has passed, and infinity if there is none, as in
   * all planning for training. At 0, give the best answer so far and return. It reads a clock. */
  double (*seconds_left)(void* host);
} snug_plan_request;

enum {
  /* Its answers depend on the budget, so the host may ask again with less. */
  SNUG_USES_BUDGET = 1,
  /* It spends its effort improving `start`, so the host asks it last and seldom. */
  SNUG_REFINES = 2
};

typedef struct snug_checkpointing {
  uint32_t size;
  uint32_t flags;
  snug_status (*plan)(const snug_plan_request* request);
} snug_checkpointing;

/* ---- Accumulation ----
 *
 * A schedule decides how many samples each update has. A budget must never change what is learned,
 * so a schedule is told neither the budget nor a micro-batch that the planner chose.
 * Every call brings `explain`, which says why a status other than SNUG_OK is about to be returned;
 * `host` is the first argument of each callback. */

#define SNUG_LARGEST_BATCH INT32_MAX

typedef struct snug_accumulation_setup {
  uint32_t size;
  const snug_value* options;
  uint64_t batch;       /* the config's samples per update */
  uint64_t micro_batch; /* the one that the config pins; 0 if it pins none */
  void* host;
  void (*explain)(void* host, const char* message);
} snug_accumulation_setup;

typedef struct snug_batch_query {
  uint32_t size;
  uint64_t update; /* from 1 */
  void* host;
  void (*explain)(void* host, const char* message);
} snug_batch_query;

/* Means are over counted targets, whether the run sums or averages its gradients. */
typedef struct snug_update_report {
  uint32_t size;
  uint64_t update;
  uint64_t samples; /* fewer than asked for at the end of an epoch */
  uint64_t counted; /* the targets that were not ignored */
  double loss;      /* the mean; NaN if nothing was counted */
  /* Of the mean gradient, before clipping. NaN unless the run clips or the schedule probes. */
  double gradient_norm;
  /* The same of the batch's first samples alone. The norm is NaN where it was not measured, as in a
   * batch that is no larger than the probe. */
  uint64_t probe_samples;
  uint64_t probe_counted;
  double probe_gradient_norm;
  void* host;
  void (*explain)(void* host, const char* message);
} snug_update_report;

typedef struct snug_save_request {
  uint32_t size;
  void* host;
  void (*write)(void* host, const void* bytes, uint64_t count); /* appends */
  void (*explain)(void* host, const char* message);
} snug_save_request;

typedef struct snug_restore_request {
  uint32_t size;
  const void* bytes; /* what a plugin of this name wrote; not aligned */
  uint64_t count;
  void* host;
  void (*explain)(void* host, const char* message);
} snug_restore_request;

typedef struct snug_accumulation {
  uint32_t size;
  snug_status (*create)(const snug_accumulation_setup* setup, void** state);
  void (*destroy)(void* state);
  /* Asked once, before planning: no batch will be larger. At most SNUG_LARGEST_BATCH. */
  uint64_t (*largest_batch)(void* state);
  /* Asked before each update: its samples, from 1 to the largest batch. */
  snug_status (*next_batch)(void* state, const snug_batch_query* query, uint64_t* samples);

  /* The rest may be null. */

  /* Asked once, before planning: how many samples at the start of each batch get a gradient norm of
   * their own. Fewer than the largest batch; 0 for none. */
  uint64_t (*probe_samples)(void* state);
  /* Told after each update. */
  snug_status (*observe)(void* state, const snug_update_report* report);
  /* Both or neither; called between updates. Restored under the same options, a schedule decides
   * exactly as the saved one would have. The options may have changed, and then the new ones hold.
   * `restore` refuses bytes that it does not recognise, and leaves the state as it was. */
  snug_status (*save)(void* state, const snug_save_request* request);
  snug_status (*restore)(void* state, const snug_restore_request* request);
} snug_accumulation;

/* ---- Optimizers ----
 *
 * The host cuts each weight, in row-major order, into pieces that its shape alone decides. It hands
 * them over in any order and at any address, on several threads at once and perhaps in several
 * processes. So every plan gives the same bits, provided that a call
 *   - computes only from the options and from what it is given,
 *   - writes only what its description allows, and
 *   - allocates nothing. It may use 64 KiB of stack. */

#define SNUG_PIECE_LENGTH 2048 /* of every piece but a weight's last */
#define SNUG_MOST_STATES 8
#define SNUG_MOST_PASSES 8

enum { SNUG_STATE_FLOAT32 = 0, SNUG_STATE_INT8 = 1, SNUG_STATE_UINT8 = 2, SNUG_STATE_UINT16 = 3 };

typedef struct snug_optimizer_setup {
  uint32_t size;
  const snug_value* options;
  void* host;
  void (*explain)(void* host, const char* message);
} snug_optimizer_setup;

typedef struct snug_shape {
  const uint64_t* extents;
  uint64_t rank;
} snug_shape;

/* A tensor that lasts from one update of a weight to the next. It starts as zeros. */
typedef struct snug_state {
  uint32_t size;
  uint32_t dtype;
  const char* name; /* letters, digits and underscores; a snapshot calls it "WEIGHT/NAME" */
  /* It has one value for so many elements of the weight, and is cut into pieces with it: a power of
   * two up to SNUG_PIECE_LENGTH. Or else 0: it is whole in every call, and only `conclude` writes
   * it. */
  uint64_t block;
  snug_shape shape; /* of a whole state */
} snug_state;

typedef struct snug_layout_request {
  uint32_t size;
  snug_shape shape; /* of the weight */
  void* host;
  void (*add_state)(void* host, const snug_state* state);
  /* Asks for so many passes over the weight before its update, to gather so many statistics. */
  void (*ask_passes)(void* host, uint64_t passes, uint64_t statistics);
  void (*explain)(void* host, const char* message);
} snug_layout_request;

typedef struct snug_state_values {
  void* data;
  uint64_t count;
  uint32_t dtype;
} snug_state_values;

typedef struct snug_piece {
  uint32_t size;
  uint32_t pass;   /* from 0; in `update`, the number of passes */
  uint64_t update; /* from 1 */
  double learning_rate;
  double weight_decay; /* 0 for a weight that is spared */
  snug_shape shape;    /* of the whole weight */
  uint64_t first;      /* a multiple of SNUG_PIECE_LENGTH */
  uint64_t count;
  float gradient_scale;  /* to multiply `gradient` by, which then is the batch's, after clipping */
  const float* gradient; /* aligned to 64 bytes, as is `weight` */
  float* weight;
  const snug_state_values* state; /* in the order in which it was added */
  uint64_t state_count;
  /* Zeros before the first pass. After each pass the host adds that pass's `sums` to them. */
  float* statistics;
  float* sums; /* in `measure` alone; they may hold other pieces' terms, so only add to them */
  uint64_t statistic_count;
  void* host;
  void (*explain)(void* host, const char* message);
} snug_piece;

typedef struct snug_optimizer {
  uint32_t size;
  /* The defaults of the run file's keys. */
  double learning_rate;
  double fine_tuning_rate; /* in place of that, where all of a pretrained transformer trains */
  double weight_decay;

  snug_status (*create)(const snug_optimizer_setup* setup, void** self);
  void (*destroy)(void* self);
  /* Declares what a weight of that shape needs. */
  snug_status (*lay_out)(const void* self, const snug_layout_request* request);
  /* For each piece, after the passes. It writes the weight, and the state that is not whole. */
  snug_status (*update)(const void* self, const snug_piece* piece);

  /* The rest may be null. */

  /* For each piece, in each pass. It writes only `sums`. */
  snug_status (*measure)(const void* self, const snug_piece* piece);
  /* After each pass, with a piece of no elements. It writes `statistics` and the whole state. */
  snug_status (*conclude)(const void* self, const snug_piece* piece);
} snug_optimizer;

/* ---- The entries ---- */

enum { SNUG_CHECKPOINTING = 1, SNUG_ACCUMULATION = 2, SNUG_OPTIMIZER = 3 };

typedef struct snug_plugin {
  uint32_t size;
  uint32_t abi_version; /* the version that it speaks, at most the host's */
  uint32_t kind;
  const char* name; /* what a config calls it */
  const char* description;
  const snug_option* const* options;
  uint64_t option_count;
  const snug_checkpointing* checkpointing; /* null for another kind */
  const snug_accumulation* accumulation;   /* null for another kind */

  /* An older plugin's description ends here. */

  const snug_optimizer* optimizer; /* null for another kind */
} snug_plugin;

/* Returns null if the plugin speaks no version up to `host_abi_version`. */
__attribute__((visibility("default"))) const snug_plugin* snug_plugin_entry(
    uint32_t host_abi_version);

/* An optimizer may also export these: the same plugin, compiled for AVX2 with FMA, and for AVX-512
 * F, CD, DQ and BW. The host calls one only where the processor has those instructions. */
__attribute__((visibility("default"))) const snug_plugin* snug_plugin_entry_avx2(
    uint32_t host_abi_version);
__attribute__((visibility("default"))) const snug_plugin* snug_plugin_entry_avx512(
    uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif

#endif /* SNUG_PLUGIN_H */
