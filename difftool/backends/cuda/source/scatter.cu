// out[places[i]] += values[i], or *=. The places are sorted, and one thread takes each run of equal ones.

extern "C" __global__ void combine_at(Index count, const Index* places, const T* values, bool multiply, T* out) {
    EACH_INDEX(i, count) {
        Index place = places[i];
        if (i > 0 && places[i - 1] == place) continue;
        T result = out[place];
        for (Index j = i; j < count && places[j] == place; j++)
            result = (T)(multiply ? result * values[j] : result + values[j]);
        out[place] = result;
    }
}
