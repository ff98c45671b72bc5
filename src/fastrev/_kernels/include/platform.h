/* What differs between processors and operating systems. */
#pragma once

/* Inlining is forced, so that a helper is compiled for the instruction set of its caller. */
#define INLINE static inline __attribute__((always_inline))

/* The instruction sets. Each includes the ones before it. */
enum { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

#ifdef __x86_64__
#define AVX2_TARGET __attribute__((target("avx2,fma")))

/* The best instruction set of this processor. */
INLINE int cpu_level(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return CPU_BASELINE;
    return __builtin_cpu_supports("avx512f") ? CPU_AVX512 : CPU_AVX2;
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
