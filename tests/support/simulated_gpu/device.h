// A GPU for tests. It stands in for the C functions that need hardware, under NVIDIA's own
// declarations of them, so the presets and all of dflow's code run unchanged above it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>

// What tests read and set: __init__.py has the same fields.
struct Controls {
  long driver = 13000, gpus = 2, capability = 90, cudnn_cuda = 13000, capacity = 1L << 32;
  long fail_in = 0;        // Counts calls down, and the one that reaches 0 fails.
  long declines = 0;       // Unless 0, cuDNN refuses its persistent algorithm, and counts up.
  long extra_reserve = 0;  // Bytes that cuDNN asks for in a reserve, and never touches.
  long objects = 0, bytes = 0, violations = 0;
  long allocations = 0, waits = 0, bytes_up = 0, bytes_down = 0, compilations = 0;
  long launches = 0;  // Of dflow's kernels, and calls of cuBLAS and cuDNN that compute.
  long copies = 0;    // Calls that copy or set memory.
  long forwards = 0, persistent_forwards = 0;
};
extern "C" Controls controls;

// Held in every function of the API.
extern std::recursive_mutex &lock;

// A broken rule, which the real device might answer with a status, a crash or wrong numbers.
#define REQUIRE(rule) ((rule) ? void() : throw std::logic_error(#rule))

// Runs one function of the API. It is false if the call broke a rule or was told to fail.
bool attempt(const char *function, const std::function<void()> &body);
#define CALL(success, failure, ...) return attempt(__func__, [&] __VA_ARGS__) ? success : failure

// Work runs no sooner than someone waits for it, so a missing wait gives wrong numbers.
void enqueue(cudaStream_t stream, std::function<void()> work);

// Whether the bytes lie within one live allocation of device memory, or of pinned memory.
bool on_device(const void *start, size_t bytes);
bool in_pinned(const void *start, size_t bytes);

// The source that NVRTC made some machine code from.
const std::string &source_of(const void *code);

// A formula's kernel, compiled for the host, and how many blocks of columns it is given.
struct HostFormula {
  int blocks;
  void (*run)(int size, int width, const void *blocks);
};
HostFormula compile_formula(const std::string &source);

// Opaque handles. Each has a kind, and may be given a stream.
void *create(const char *kind);
void destroy(const void *handle, const char *kind);
cudaStream_t &stream_of(const void *handle, const char *kind);

// A value with only so many bits of mantissa, as tensor cores see it.
float rounded(float value, int bits);
