// The commonest form of kernel: independent parts, and a team that runs them.
#pragma once

#include "../team.h"

// A job of fewer multiplications than this is done before a sleeping thread could wake.
enum { BRIEF = 1 << 21 };

typedef struct {
  const void *command;
  float *scratch;
} Job;

// Defines the kernel `name` from the task `name_part`, whose context is a Job.
#define IN_PARTS(name)                                                           \
  static void name(const void *command, Team *team, float *scratch) {            \
    Job job = {command, scratch};                                                \
    team_run(team, ((const Command *)command)->parts, false, name##_part, &job); \
  }

// Defines a kernel that runs on the calling thread alone, with its command as `self`.
#define ALONE(name, Type)                                             \
  static inline void name##_alone(const Type *self, float *scratch);  \
  static void name(const void *command, Team *team, float *scratch) { \
    (void)team;                                                       \
    name##_alone(command, scratch);                                   \
  }                                                                   \
  static inline void name##_alone(const Type *self, __attribute__((unused)) float *scratch)
