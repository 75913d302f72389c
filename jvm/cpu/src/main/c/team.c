#include "team.h"

#include <stdatomic.h>
#include <string.h>

#include "denormals.h"
#include "system.h"

// In nanoseconds: a waiting thread spins, then also offers its core to others, and then sleeps.
enum { SPIN = 30000, LEADER_PATIENCE = 150000, MEMBER_PATIENCE = 1000000 };

// A job's number, times TICKET, plus its count of parts. So later jobs have larger tickets.
typedef uint64_t Ticket;
enum { TICKET = 2 * MOST_PARTS };
static const Ticket DISMISSED = UINT64_MAX;

// What different threads write is kept two cache lines apart, since CPUs fetch lines in pairs.
#define APART _Alignas(128)

// The latest job whose part of this number was started, and was finished.
typedef struct {
  APART _Atomic Ticket started;
  APART _Atomic Ticket finished;
} Part;

// Threads that wait for a ticket to grow.
typedef struct {
  APART atomic_int sleeping;
  Condition woken;
} Sleepers;

struct Team {
  APART _Atomic Ticket ticket;
  Task *task;  // Null for a posted job.
  const void *context;
  int members;
  APART Lock lock;
  int64_t last_brief_job;
  Sleepers idle, leader;
  Part parts[MOST_PARTS];
  struct {
    APART Ticket ticket;
  } away[MOST_PARTS];  // For each member, the posted job that it has left team_serve to do.
};

Size team_bytes(void) { return sizeof(Team); }

Team *team_open(void *memory, int members) {
  Team *team = memset(memory, 0, sizeof(Team));
  team->members = members;
  open_lock(&team->lock);
  open_condition(&team->idle.woken);
  open_condition(&team->leader.woken);
  return team;
}

void team_close(Team *team) {
  close_condition(&team->leader.woken);
  close_condition(&team->idle.woken);
  close_lock(&team->lock);
}

// Comes after the change that they wait for.
static void wake(Team *team, Sleepers *sleepers) {
  if (atomic_load(&sleepers->sleeping)) {
    acquire(&team->lock);
    release(&team->lock);
    notify_all(&sleepers->woken);
  }
}

// Returns the watched ticket, once it is at least `least`.
static Ticket wait_for(Team *team, _Atomic Ticket *watched, Ticket least, Sleepers *sleepers,
                       int64_t patience) {
  Ticket seen;
  for (int64_t start = 0, waited = 0; waited < patience;) {
    for (int spin = 0; spin < 64; spin++) {
      if ((seen = atomic_load(watched)) >= least) return seen;
      relax();
    }
    start = start ? start : nanoseconds();
    waited = nanoseconds() - start;
    if (waited > SPIN) give_way();
  }
  acquire(&team->lock);
  atomic_fetch_add(&sleepers->sleeping, 1);
  while ((seen = atomic_load(watched)) < least) await(&sleepers->woken, &team->lock);
  atomic_fetch_sub(&sleepers->sleeping, 1);
  release(&team->lock);
  return seen;
}

// Once this succeeds, the job cannot end, so its task and context are safe to read.
static bool start_part(Team *team, int part, Ticket ticket) {
  _Atomic Ticket *started = &team->parts[part].started;
  Ticket before = atomic_load(started);
  return before < ticket && atomic_compare_exchange_strong(started, &before, ticket);
}

static void finish_part(Team *team, int part, Ticket ticket) {
  atomic_store(&team->parts[part].finished, ticket);
  wake(team, &team->leader);
}

static void post(Team *team, int parts, bool brief, Task *task, const void *context) {
  team->task = task;
  team->context = context;
  Ticket last = atomic_load_explicit(&team->ticket, memory_order_relaxed);
  atomic_store(&team->ticket, (last / TICKET + 1) * TICKET + parts);
  if (brief && atomic_load(&team->idle.sleeping)) {
    int64_t before = team->last_brief_job;
    team->last_brief_job = nanoseconds();
    if (team->last_brief_job - before > MEMBER_PATIENCE / 4) return;
  }
  wake(team, &team->idle);
}

void team_post(Team *team, int parts) { post(team, parts, false, 0, 0); }

void team_join(Team *team) {
  Ticket ticket = atomic_load_explicit(&team->ticket, memory_order_relaxed);
  int parts = ticket % TICKET;
  // Looking at whether a part has started costs its member a cache miss, so give it a moment first.
  int moment = atomic_load(&team->idle.sleeping) ? 0 : 32;
  // Members go up from their own number, so the last parts are the likeliest to be free.
  for (int part = parts - 1; part > 0; part--) {
    if (part % team->members == 0) continue;
    bool finished;
    while (!(finished = atomic_load(&team->parts[part].finished) == ticket) && moment-- > 0)
      relax();
    if (!finished && start_part(team, part, ticket)) {
      if (team->task) team->task(team->context, part);
      atomic_store_explicit(&team->parts[part].finished, ticket, memory_order_relaxed);
    }
  }
  for (int part = 1; part < parts; part++) {
    if (part % team->members) {
      wait_for(team, &team->parts[part].finished, ticket, &team->leader, LEADER_PATIENCE);
    }
  }
}

void team_run(Team *team, int parts, bool brief, Task *task, const void *context) {
  int members = team && parts > 1 ? team->members : 1;
  if (members > 1) post(team, parts, brief, task, context);
  for (int part = 0; part < parts; part += members) task(context, part);
  if (members > 1) team_join(team);
}

void team_dismiss(Team *team) {
  atomic_store(&team->ticket, DISMISSED);
  wake(team, &team->idle);
}

static bool serve(Team *team, int member) {
  Ticket ticket = team->away[member].ticket;
  if (ticket) finish_part(team, member, ticket);
  for (;;) {
    ticket = wait_for(team, &team->ticket, ticket + 1, &team->idle, MEMBER_PATIENCE);
    if (ticket == DISMISSED) return false;
    for (int part = member; part < (int)(ticket % TICKET); part += team->members) {
      if (!start_part(team, part, ticket)) break;
      if (!team->task) {
        team->away[member].ticket = ticket;
        return true;
      }
      team->task(team->context, part);
      finish_part(team, part, ticket);
    }
  }
}

bool team_serve(Team *team, int member) {
  FloatMode before = flush_denormals();
  bool posted = serve(team, member);
  restore_float_mode(before);
  return posted;
}
