/* Atomics, a quick clock and thread-local storage for the pool. */
#pragma once
#include <stdint.h>
#include <time.h>

#define atomic_read(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define atomic_write(p, value) __atomic_store_n(p, value, __ATOMIC_SEQ_CST)
#define atomic_add(p, value) __atomic_fetch_add(p, value, __ATOMIC_SEQ_CST)
#define atomic_swap_if(p, expected, value) __sync_bool_compare_and_swap(p, expected, value)

#if defined(__x86_64__)
#define cpu_relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define cpu_relax() __asm__ volatile("yield")
#else
#define cpu_relax()
#endif

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static _Thread_local __attribute__((unused)) int inside_task;
static _Thread_local __attribute__((unused)) int64_t last_signal_check;
