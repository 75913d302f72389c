// The CUDA runtime: memory, streams and copies.
#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "device.h"

Controls controls;
std::recursive_mutex &lock = *new std::recursive_mutex;

namespace {

struct Object {
  std::string kind;
  cudaStream_t stream = nullptr;
  std::vector<std::function<void()>> queue;
};

using Allocations = std::map<const char *, size_t>;

// Never destroyed, since the JVM's threads may outlive this library's statics.
auto &objects = *new std::map<const void *, Object>;
auto &device = *new Allocations, &pinned = *new Allocations;
thread_local int current_gpu = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local int depth = 0;

Object &find(const void *handle, const char *kind) {
  REQUIRE(objects.contains(handle) && objects[handle].kind == kind);
  return objects[handle];
}

bool within(const Allocations &allocations, const void *start, size_t bytes) {
  auto after = allocations.upper_bound((const char *)start);
  if (after == allocations.begin()) return false;
  auto [first, size] = *--after;
  return (const char *)start + bytes <= first + size;
}

// New memory holds NaNs, so that reading it before writing it shows. Past this many bytes it is
// left alone, so that a test can ask for more than the host has, and use little of it.
constexpr size_t MOST_SPOILED = 1 << 26;

void *allocate(Allocations &allocations, size_t bytes) {
  REQUIRE(bytes > 0 && current_gpu == 0);
  void *memory = aligned_alloc(256, (bytes + 255) / 256 * 256);
  memset(memory, 0xFF, std::min(bytes, MOST_SPOILED));
  allocations[(char *)memory] = bytes;
  controls.objects++;
  controls.allocations++;
  return memory;
}

void drain(Object &stream) {
  for (auto &work : std::exchange(stream.queue, {})) work();
}

size_t release(Allocations &allocations, void *memory) {
  REQUIRE(allocations.contains((char *)memory));
  size_t bytes = allocations.extract((char *)memory).mapped();
  free(memset(memory, 0xFF, std::min(bytes, MOST_SPOILED)));
  controls.objects--;
  return bytes;
}

}  // namespace

bool attempt(const char *function, const std::function<void()> &body) {
  std::lock_guard guard(lock);
  // What frees, or waits before freeing, does its work even so: tests then look for leaks.
  std::string name = function;
  bool fails = depth == 0 && controls.fail_in > 0 && --controls.fail_in == 0;
  bool frees = false;
  for (auto word : {"Destroy", "Free", "Unload", "Synchronize"}) {
    frees |= name.find(word) != name.npos;
  }
  depth++;
  try {
    if (!fails || frees) body();
  } catch (const std::logic_error &rule) {
    fprintf(stderr, "The simulated GPU's %s requires: %s\n", function, rule.what());
    controls.violations++;
    fails = true;
  }
  depth--;
  return !fails;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  REQUIRE(current_gpu == 0);
  find(stream, "stream").queue.push_back(std::move(work));
}

bool on_device(const void *start, size_t bytes) { return within(device, start, bytes); }

bool in_pinned(const void *start, size_t bytes) { return within(pinned, start, bytes); }

void *create(const char *kind) {
  static size_t made = 0;
  REQUIRE(current_gpu == 0);
  void *handle = (void *)(++made * 16);
  objects[handle].kind = kind;
  controls.objects++;
  return handle;
}

void destroy(const void *handle, const char *kind) {
  REQUIRE(current_gpu == 0);
  REQUIRE(find(handle, kind).queue.empty());
  objects.erase(handle);
  controls.objects--;
}

cudaStream_t &stream_of(const void *handle, const char *kind) { return find(handle, kind).stream; }

float rounded(float value, int bits) {
  unsigned dropped = (1u << (23 - bits)) - 1;
  if (value != value) return value;
  return std::bit_cast<float>((std::bit_cast<unsigned>(value) + (dropped + 1) / 2) & ~dropped);
}

#define RUNTIME(...) CALL(cudaSuccess, last_error = cudaErrorUnknown, __VA_ARGS__)

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int *version) {
  RUNTIME({ *version = controls.driver; });
}

cudaError_t cudaGetDeviceCount(int *count) {
  if (controls.gpus == 0) return cudaErrorNoDevice;
  RUNTIME({ *count = controls.gpus; });
}

cudaError_t cudaGetDevice(int *gpu) {
  RUNTIME({ *gpu = current_gpu; });
}

cudaError_t cudaSetDevice(int gpu) {
  RUNTIME({ current_gpu = gpu; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
  RUNTIME({
    *properties = {};
    strcpy(properties->name, "Simulated GPU");
    properties->major = controls.capability / 10;
    properties->minor = controls.capability % 10;
    properties->totalGlobalMem = controls.capacity;
  });
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  if (controls.bytes + long(bytes) > controls.capacity) {
    return last_error = cudaErrorMemoryAllocation;
  }
  RUNTIME({
    *memory = allocate(device, bytes);
    controls.bytes += bytes;
  });
}

// Neither of these promises to wait for work that uses the memory.
cudaError_t cudaFree(void *memory) {
  RUNTIME({ controls.bytes -= release(device, memory); });
}

cudaError_t cudaFreeHost(void *memory) {
  RUNTIME({ release(pinned, memory); });
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
  RUNTIME({ *memory = allocate(pinned, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
  RUNTIME({ *stream = (cudaStream_t)create("stream"); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  RUNTIME({ destroy(stream, "stream"); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  RUNTIME({
    controls.waits++;
    drain(find(stream, "stream"));
  });
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
  RUNTIME({
    controls.copies++;
    enqueue(stream, [=] {
      REQUIRE(on_device(memory, bytes));
      memset(memory, value, bytes);
    });
  });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  RUNTIME({
    bool up = kind == cudaMemcpyHostToDevice, down = kind == cudaMemcpyDeviceToHost;
    REQUIRE(up || down || kind == cudaMemcpyDeviceToDevice);
    REQUIRE(size_t(labs((char *)to - (char *)from)) >= bytes);
    controls.copies++;
    controls.bytes_up += up * bytes;
    controls.bytes_down += down * bytes;
    enqueue(stream, [=] {
      REQUIRE(within(up ? pinned : device, from, bytes));
      REQUIRE(within(down ? pinned : device, to, bytes));
      memcpy(to, from, bytes);
    });
  });
}
