// The real NVRTC compiles each module. Its source is kept, so that the host can run a formula too.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>

#include "device.h"

#define REAL(function) ((decltype(&function))dlsym(RTLD_NEXT, #function))

namespace {

auto &programs = *new std::map<nvrtcProgram, std::string>;
auto &sources = *new std::map<std::string, std::string>;  // By their machine code.

// Headers would take most of the time that a formula needs to compile.
constexpr char BEFORE[] = R"(
#define __global__
#define __device__ static inline
#define __grid_constant__
#define __int_as_float(bits) __builtin_bit_cast(float, int(bits))
#define UNARY(name) extern "C" float name(float) noexcept;
#define BINARY(name) extern "C" float name(float, float) noexcept;
UNARY(expf) UNARY(expm1f) UNARY(exp2f) UNARY(logf) UNARY(log1pf) UNARY(log2f) UNARY(sqrtf)
UNARY(tanhf) UNARY(sinf) UNARY(cosf) UNARY(erff) UNARY(erfcf) UNARY(fabsf) UNARY(lgammaf)
extern "C" { double tan(double), log(double), round(double); }
BINARY(fmaxf) BINARY(fminf) BINARY(powf) BINARY(copysignf)
extern struct Extent { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
)";
constexpr char AFTER[] = R"(
extern "C" const int block_count = sizeof(Blocks) / sizeof(Block);
extern "C" void run(int size, int width, const void *blocks) {
  evaluate(size, width, *static_cast<const Blocks *>(blocks));
}
)";

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int count, const char *const *headers, const char *const *names) {
  nvrtcResult status = REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
  std::lock_guard guard(lock);
  programs[*program] = source;
  controls.compilations++;
  return status;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
  size_t size = 0;
  nvrtcGetCUBINSize(program, &size);
  nvrtcResult status = REAL(nvrtcGetCUBIN)(program, cubin);
  std::lock_guard guard(lock);
  sources[{cubin, size}] = programs[program];
  return status;
}

const std::string &source_of(const void *code) {
  auto found = std::ranges::find_if(sources, [&](const auto &entry) {
    // Unlike memcmp, this reads nothing past the first difference.
    return std::ranges::mismatch(entry.first.begin(), entry.first.end(), (const char *)code,
                                 std::unreachable_sentinel)
               .in1 == entry.first.end();
  });
  REQUIRE(found != sources.end());
  return found->second;
}

HostFormula compile_formula(const std::string &source) {
  Dl_info self;
  REQUIRE(dladdr(&controls, &self));
  std::string text = BEFORE + source + AFTER;
  std::string name = std::to_string(std::hash<std::string>()(text)) + ".so";
  std::filesystem::path library = std::filesystem::path(self.dli_fname).replace_filename(name);
  if (!exists(library)) {
    std::string unfinished = library.string() + "." + std::to_string(getpid());
    std::string command =
        "LD_PRELOAD= g++ -xc++ -std=c++20 -O1 -shared -fPIC -nostdlib -o '" + unfinished + "' -";
    FILE *compiler = popen(command.c_str(), "w");
    REQUIRE(compiler);
    fputs(text.c_str(), compiler);
    REQUIRE(pclose(compiler) == 0);
    std::filesystem::rename(unfinished, library);
  }
  void *loaded = dlopen(library.c_str(), RTLD_NOW);
  REQUIRE(loaded);
  return {*(const int *)dlsym(loaded, "block_count"),
          (decltype(HostFormula::run))dlsym(loaded, "run")};
}
