// What generated CUDA and HIP text needs in order to compile for the host. It includes nothing,
// as it is read again for every kernel.

struct dim3 { unsigned x, y, z; };

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern int warpSize;
void emulator_barrier(int line);
int emulator_shuffle(int line, int value, int lane);
}

#define __global__ __attribute__((visibility("hidden")))
#define __launch_bounds__(bound)
// Blocks run one after another. Its own section lets the scheduler spoil this memory in between.
#define __shared__ static __attribute__((section("shared_memory")))
#define __syncthreads() emulator_barrier(__LINE__)
#define __threadfence() asm volatile("" ::: "memory")

template <class To, class From> static inline To emulator_bits(From x) {
    return __builtin_bit_cast(To, x);
}
#define __int_as_float emulator_bits<float, int>
#define __float_as_int emulator_bits<int, float>
#define __longlong_as_double emulator_bits<double, long long>
#define __double_as_longlong emulator_bits<long long, double>

// The compiler's builtin may call libgcc, which kernels are not linked with.
static inline int __popcll(unsigned long long bits) {
    int count = 0;
    for (; bits; bits >>= 1) count += bits & 1;
    return count;
}
static inline int __popc(unsigned bits) { return __popcll(bits); }

#ifdef EMULATE_HIP
#define __shfl(value, lane) emulator_shuffle(__LINE__, value, lane)
#else
#define __shfl_sync(mask, value, lane) \
    ({ static_assert(mask == 0xffffffffu); emulator_shuffle(__LINE__, value, lane); })
#define __fadd_rn(a, b) ((float)(a) + (float)(b))
#define __fsub_rn(a, b) ((float)(a) - (float)(b))
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __dadd_rn(a, b) ((double)(a) + (double)(b))
#define __dsub_rn(a, b) ((double)(a) - (double)(b))
#define __dmul_rn(a, b) ((double)(a) * (double)(b))
#endif

// Only one thread runs at a time, and none is interrupted.
#define ATOMIC(name, update) \
    template <class T> [[gnu::always_inline]] static inline T name(T *place, T value) { \
        T old = *place; \
        *place = update; \
        return old; \
    }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicExch, value)
ATOMIC(atomicMin, value < old ? value : old) ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value) ATOMIC(atomicOr, old | value) ATOMIC(atomicXor, old ^ value)
template <class T>
[[gnu::always_inline]] static inline T atomicCAS(T *place, T expected, T value) {
    return atomicExch(place, *place == expected ? value : *place);
}

#define UNARY(name) extern "C" { double name(double); float name##f(float); }
#define BINARY(name) extern "C" { double name(double, double); float name##f(float, float); }
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma) UNARY(cbrt) UNARY(exp2)
UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(copysign) BINARY(atan2) BINARY(pow) BINARY(hypot) BINARY(fmod)
// Beside a multiple of pi/2, glibc's double versions are further off than CUDA's 2 ULP.
#define WIDENED(name) \
    extern "C" { long double name##l(long double); float name##f(float); } \
    static inline double name(double x) { return name##l(x); }
WIDENED(sin) WIDENED(cos) WIDENED(tan)
extern "C" { double fma(double, double, double); float fmaf(float, float, float); }
