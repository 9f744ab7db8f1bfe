// Comes before every kernel. It includes no header, so NVRTC alone can compile it.

typedef long long Index;

#define EACH_INDEX(i, count) \
    for (Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (Index)gridDim.x * blockDim.x)

// Where element i of each of several arrays lies. Axes run from the innermost; `layouts.py` fills it in.
template <int ARRAYS, int AXES>
struct Layout {
    Index count, divisions;
    Index sizes[AXES];
    Index strides[AXES][ARRAYS];  // Of the `divisions` inner axes.
    Index outermost[ARRAYS];      // Dense arrays have only this axis, and cost no division.
};

template <int ARRAYS, int AXES>
__device__ inline void advance(Index (&at)[ARRAYS], const Layout<ARRAYS, AXES>& layout, Index i) {
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        if (axis >= layout.divisions) break;
        Index rest = i / layout.sizes[axis], position = i - rest * layout.sizes[axis];
#pragma unroll
        for (int k = 0; k < ARRAYS; k++) at[k] += position * layout.strides[axis][k];
        i = rest;
    }
#pragma unroll
    for (int k = 0; k < ARRAYS; k++) at[k] += i * layout.outermost[k];
}

// NumPy's meanings, where C's differ.

__device__ inline double infinity() { return __int_as_float(0x7f800000); }
template <class T> __device__ inline bool is_nan(T x) { return x != x; }
template <class T> __device__ inline bool is_inf(T x) { return x == (T)infinity() || x == -(T)infinity(); }
template <class T> __device__ inline T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <class T> __device__ inline T minimum(T x, T y) { return x < y || x != x ? x : y; }
template <class T> __device__ inline T sign(T x) { return x != x ? x : (T)((x > (T)0) - ((T)0 > x)); }
template <class T> __device__ inline T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> __device__ inline T power(T x, T y) { return y == 2 ? x * x : pow(x, y); }

template <class T> __device__ inline T modulo(T x, T y) {
    T rest = fmod(x, y);
    return rest == 0 ? copysign((T)0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

// floor(x / y) would be one too many wherever the division rounds up to a whole number.
template <class T> __device__ inline T floor_divide(T x, T y) {
    if (y == 0) return x / y;
    T rest = fmod(x, y), quotient = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0));
    if (quotient == 0) return copysign((T)0, x / y);
    T whole = floor(quotient);
    return whole + (quotient - whole > (T)0.5);
}

__device__ inline Index integer_modulo(Index x, Index y) {
    if (y == 0 || y == -1) return 0;
    return x % y + (x % y != 0 && (x < 0) != (y < 0) ? y : 0);
}

__device__ inline Index integer_floor_divide(Index x, Index y) {
    if (y == 0 || y == -1) return (Index)((unsigned long long)x * y);
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

__device__ inline Index integer_power(Index x, Index y) {
    unsigned long long result = 1, base = x;
    for (; y > 0; y >>= 1, base *= base)
        if (y & 1) result *= base;
    return result;
}

// A team of threads works on one line of elements, and a block holds several teams. Neighbouring threads should read
// neighbouring memory, so they are teammates if a line is dense, and otherwise they are in neighbouring teams.
struct Teams {
    Index lines, size, across;
};

struct Seat {
    Index line;
    int member, size, gap;  // `gap` is the distance between teammates' thread numbers.
    bool has_line;

    __device__ Seat(const Teams& teams) {
        size = teams.size;
        int in_block = blockDim.x / size, thread = threadIdx.x;
        gap = teams.across ? in_block : 1;
        member = teams.across ? thread / in_block : thread % size;
        line = (Index)blockIdx.x * in_block + (teams.across ? thread % in_block : thread / size);
        has_line = line < teams.lines;
    }

    // The team's sum or maximum, for each member. Every thread of the block must call it, with a line or without.
    template <bool LARGEST, class T>
    __device__ T combine(T own) const {
        __shared__ T values[256];
        int thread = threadIdx.x;
        values[thread] = own;
        __syncthreads();
        for (int half = size / 2; half > 0; half /= 2) {
            if (member < half) {
                T other = values[thread + half * gap];
                values[thread] = own = LARGEST ? maximum(own, other) : own + other;
            }
            __syncthreads();
        }
        T result = values[thread - member * gap];
        __syncthreads();  // The next call writes the same memory.
        return result;
    }
    template <class T> __device__ T sum(T own) const { return combine<false>(own); }
    template <class T> __device__ T largest(T own) const { return combine<true>(own); }
};

