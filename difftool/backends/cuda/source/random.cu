// Random numbers from Philox 4x32-10 (Salmon et al., 2011). Element i depends on the key and on i alone, so no state
// lives on the GPU, and the numbers do not depend on the size of the launch.

typedef unsigned long long Bits;

struct Draw {
    Bits first, second;
};

__device__ inline Draw philox(Bits key, Bits index, unsigned attempt) {
    unsigned a = index, b = index >> 32, c = attempt, d = 0, low_key = key, high_key = key >> 32;
    for (int round = 0; round < 10; round++) {
        Bits left = 0xD2511F53ull * a, right = 0xCD9E8D57ull * c;
        a = (unsigned)(right >> 32) ^ b ^ low_key;
        b = right;
        c = (unsigned)(left >> 32) ^ d ^ high_key;
        d = left;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    return {(Bits)a << 32 | b, (Bits)c << 32 | d};
}

// In [0, 1). It takes only the bits that T can hold, so nothing rounds up to 1.
__device__ inline T fraction(Bits bits) {
    const int kept = sizeof(T) == 4 ? 24 : 53;
    return (T)(bits >> (64 - kept)) * (T)(1.0 / (1ull << kept));
}

extern "C" __global__ void draw_uniform(Bits key, Index count, T* out) {
    EACH_INDEX(i, count) out[i] = fraction(philox(key, i, 0).first);
}

// The Box-Muller transform.
extern "C" __global__ void draw_normal(Bits key, Index count, T* out) {
    EACH_INDEX(i, count) {
        Draw draw = philox(key, i, 0);
        out[i] = sqrt(-2 * log(1 - fraction(draw.first))) * cospi(2 * fraction(draw.second));
    }
}

// From `low` to `low + span`, both included. A draw beyond that is thrown away, so that none is favoured.
extern "C" __global__ void draw_integers(Bits key, Index count, Index* out, Index low, Bits span, Bits mask) {
    EACH_INDEX(i, count) {
        Bits drawn;
        unsigned attempt = 0;
        do drawn = philox(key, i, attempt++).first & mask;
        while (drawn > span);
        out[i] = (Index)(low + drawn);
    }
}
