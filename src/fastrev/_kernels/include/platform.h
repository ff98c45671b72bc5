/* What differs between processors and operating systems. */
#pragma once

/* Inlining is forced, so that a helper is compiled for the instruction set of its caller. */
#define INLINE static inline __attribute__((always_inline))

/* The instruction sets. Each includes the ones before it. */
enum { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

#ifdef __x86_64__
#include <cpuid.h>

#define AVX2_TARGET __attribute__((target("avx2,fma")))

INLINE int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The best instruction set that this processor has, and whose registers the system saves.
   __builtin_cpu_supports would need a library that not every compiler for Windows links. */
INLINE int cpu_level(void) {
    const unsigned avx_registers = 0x06;
    const unsigned avx512_registers = 0xe0;
    unsigned eax, ebx, ecx, edx, saved;

    __cpuid(1, eax, ebx, ecx, edx);
    if (!has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) return CPU_BASELINE;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return CPU_BASELINE;
    if (!has_all(ebx, bit_AVX2) || !has_all(saved, avx_registers)) return CPU_BASELINE;
    return has_all(ebx, bit_AVX512F) && has_all(saved, avx512_registers) ? CPU_AVX512 : CPU_AVX2;
}

/* Make this thread treat subnormal floats as zero, and return the mode to restore afterwards.
   Penalised weights decay into subnormals, which some x86 cores process a hundred times slower. */
INLINE unsigned flush_subnormals(void) {
    const unsigned flush_results = 0x8000;
    const unsigned flush_operands = 0x40;
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | flush_results | flush_operands);
    return mode;
}

INLINE void restore_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }

#else /* Other processors have one version of each kernel, and keep their float mode. */
#define AVX2_TARGET
INLINE int cpu_level(void) { return CPU_BASELINE; }
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_float_mode(unsigned mode) { (void)mode; }
#endif

/* Let another thread have this core. */
#ifdef _WIN32
/* Declared here, since <windows.h> defines macros with common names, such as `near` and `min`. */
__declspec(dllimport) int __stdcall switch_to_thread(void) __asm__("SwitchToThread");
INLINE void yield_core(void) { switch_to_thread(); }
#else
#include <sched.h>
INLINE void yield_core(void) { sched_yield(); }
#endif
