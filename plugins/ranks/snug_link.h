/* Between Snug and its own MPI plugin. The two ship together, so this is no part of the SDK. */
#ifndef SNUG_LINK_H
#define SNUG_LINK_H

#include <stdint.h>

#define SNUG_LINK_VERSION 1

typedef struct snug_link_place {
  int32_t rank;
  int32_t ranks;
  int32_t host;       /* the lowest rank that shares its memory */
  int32_t any_thread; /* calls may come from any thread, one at a time */
} snug_link_place;

/* A failure of MPI itself ends the job, with MPI's own message. */
typedef struct snug_link {
  int32_t version;
  /* `communicator` points to an MPI_Comm, or is null to start MPI. Returns null, or why not. */
  const char* (*open)(const void* communicator, void** state, snug_link_place* place);
  void (*close)(void* state);
  /* A side with no bytes is left out. */
  void (*exchange)(void* state, const void* sent, int32_t sent_bytes, int32_t to, void* received,
                   int32_t received_bytes, int32_t from);
  void (*gather)(void* state, const void* own, int32_t bytes, void* all);
  void (*abort)(void* state, int32_t status);
} snug_link;

#endif /* SNUG_LINK_H */
