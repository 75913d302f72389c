// Runs a list of commands.
#include "commands.h"

#include "denormals.h"

bool has_byte_dots, has_pair_dots, has_amx;

Size commands_need(const Kernels *kernels, const Size *words, Size length) {
  Size most = 0;
  for (Size at = 0; at < length; at += ((const Command *)(words + at))->words) {
    const Command *command = (const Command *)(words + at);
    Size need = 0;
    if (command->kind == REPEAT) {
      const Repeat *repeat = (const Repeat *)command;
      need = commands_need(kernels, (const Size *)(repeat + 1), repeat->length);
    } else if (kernels->kernels[command->kind].needs) {
      need = kernels->kernels[command->kind].needs(command);
    }
    most = need > most ? need : most;
  }
  return most;
}

static void run(const Kernels *kernels, Size *words, Size length, Team *team, float *scratch) {
  for (Size at = 0; at < length; at += ((Command *)(words + at))->words) {
    Command *command = (Command *)(words + at);
    if (command->kind != REPEAT) {
      kernels->kernels[command->kind].run(command, team, scratch);
      continue;
    }
    Repeat *repeat = (Repeat *)command;
    Size size = repeat->length;
    uint64_t *body = (uint64_t *)(repeat + 1), *change = body + size;
    for (Size word = 0; word < size; word++) change[word] -= body[word];
    for (Size turn = 0; turn < repeat->turns; turn++) {
      run(kernels, (Size *)body, size, team, scratch);
      for (Size word = 0; word < size; word++) body[word] += change[word];
    }
  }
}

void commands_run(const Kernels *kernels, Size *words, Size length, Team *team, float *scratch) {
  FloatMode before = flush_denormals();
  run(kernels, words, length, team, scratch);
  restore_float_mode(before);
}
