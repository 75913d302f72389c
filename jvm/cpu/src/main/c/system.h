// What a team needs from the operating system.
#pragma once

#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef SRWLOCK Lock;
typedef CONDITION_VARIABLE Condition;

static inline void open_lock(Lock *lock) { InitializeSRWLock(lock); }
static inline void close_lock(Lock *lock) { (void)lock; }
static inline void acquire(Lock *lock) { AcquireSRWLockExclusive(lock); }
static inline void release(Lock *lock) { ReleaseSRWLockExclusive(lock); }
static inline void open_condition(Condition *condition) { InitializeConditionVariable(condition); }
static inline void close_condition(Condition *condition) { (void)condition; }
static inline void notify_all(Condition *condition) { WakeAllConditionVariable(condition); }
static inline void give_way(void) { SwitchToThread(); }

static inline void await(Condition *condition, Lock *lock) {
  SleepConditionVariableSRW(condition, lock, INFINITE, 0);
}

static inline int64_t nanoseconds(void) {
  LARGE_INTEGER count, frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return (int64_t)(1e9 * count.QuadPart / frequency.QuadPart);
}

#else
#include <pthread.h>
#include <sched.h>
#include <time.h>

typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;

static inline void open_lock(Lock *lock) { pthread_mutex_init(lock, 0); }
static inline void close_lock(Lock *lock) { pthread_mutex_destroy(lock); }
static inline void acquire(Lock *lock) { pthread_mutex_lock(lock); }
static inline void release(Lock *lock) { pthread_mutex_unlock(lock); }
static inline void open_condition(Condition *condition) { pthread_cond_init(condition, 0); }
static inline void close_condition(Condition *condition) { pthread_cond_destroy(condition); }
static inline void notify_all(Condition *condition) { pthread_cond_broadcast(condition); }
static inline void await(Condition *condition, Lock *lock) { pthread_cond_wait(condition, lock); }
static inline void give_way(void) { sched_yield(); }

static inline int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif

// Tells the CPU that this is a spinning loop.
static inline void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
