// Threads that share the parts of a job. One leads: it posts each job, and returns when all is
// done. Each part has a usual member, so that its weights stay in one cache. But the leader takes
// any part that has not been started, so a member that is asleep or has lost its core delays
// nothing. The threads are Java's, and Team.java starts them.
#pragma once

#include "commands.h"

enum { MOST_PARTS = 128 };

typedef void Task(const void *context, int part);

Size team_bytes(void);

// `memory` has team_bytes, aligned to 128. The leader is member 0.
Team *team_open(void *memory, int members);

// Makes every member return from team_serve. Close the team once they have.
void team_dismiss(Team *team);
void team_close(Team *team);

// Runs every part, on the calling thread alone if there is no team. A `brief` job is not worth
// waking a member for, unless another came just before it.
void team_run(Team *team, int parts, bool brief, Task *task, const void *context);

// Offers one part of a job of the caller's own to each of the first members.
void team_post(Team *team, int parts);

// Withdraws the parts of that job that have not been started, and waits for the others.
void team_join(Team *team);

// Does a member's parts until one is of a posted job, and then returns true: the member does that
// part, and calls this again. It returns false when the team is dismissed.
bool team_serve(Team *team, int member);
