// Takes the number of cases.
#include <pthread.h>
#include <stdio.h>

#include "check.h"
#include "team.h"

enum { MEMBERS = 3 };

static uint64_t state;
static void *allocations[256];
static int allocated, number;
static long comparisons;
static Team *team;

Size draw(Size low, Size high) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return low + (Size)(state >> 33) % (high - low + 1);
}

Size draw_width(void) { return draw(0, 1) ? draw(1, 20) : 16 * draw(1, 5) + draw(-1, 1); }

void *bytes(Size size) {
  void *memory;
  if (posix_memalign(&memory, 128, size)) abort();
  return allocations[allocated++] = memset(memory, 0, size);
}

float *randoms(Size size, float spread) {
  float *values = bytes(size * sizeof(float));
  for (Size at = 0; at < size; at++) values[at] = spread * draw(-100000, 100000) / 1e5f;
  return values;
}

float *blank(Size size) { return memset(bytes(size * sizeof(float)), 0xFF, size * sizeof(float)); }

double *widened(const float *values, Size size) {
  double *wide = bytes(size * sizeof(double));
  for (Size at = 0; at < size; at++) wide[at] = values[at];
  return wide;
}

void *command(Kind kind, Size size) {
  Command *made = bytes((size + 7) / 8 * 8);
  *made = (Command){kind, (size + 7) / 8, draw(0, 1) ? 1 : draw(2, 7)};
  return made;
}

void run(void *made) {
  Size words = ((Command *)made)->words;
  float *scratch = blank(commands_need(&checked_kernels, made, words));
  commands_run(&checked_kernels, made, words, draw(0, 3) ? team : 0, scratch);
}

void expect(const char *what, double value, double expected, double tolerance) {
  comparisons++;
  if (!(fabs(value - expected) <= tolerance * fmax(1, fabs(expected)))) {
    printf("Case %d, %s: expected %.9g, got %.9g\n", number, what, expected, value);
    exit(1);
  }
}

static void *serve(void *member) {
  team_serve(team, (intptr_t)member);
  return 0;
}

int main(int count, char **arguments) {
  pthread_t helpers[MEMBERS];
  team = team_open(bytes(team_bytes()), MEMBERS);
  for (intptr_t member = 1; member < MEMBERS; member++) {
    pthread_create(helpers + member, 0, serve, (void *)member);
  }
  void (*checks[])(void) = {check_products,  check_sweep,      check_rows, check_formula,
                            check_attention, check_log_matmul, check_int8};
  for (number = 0; count > 1 && number < atoi(arguments[1]); number++) {
    for (int check = 0; check < 7; check++) {
      state = 7 * number + check;
      checks[check]();
      while (allocated > 1) free(allocations[--allocated]);
    }
  }
  team_dismiss(team);
  for (int member = 1; member < MEMBERS; member++) pthread_join(helpers[member], 0);
  team_close(team);
  free(team);
  printf("%d cases agree in %ld values, on %d lanes\n", number, comparisons, checked_kernels.lanes);
}
