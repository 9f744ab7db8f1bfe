// Softmax and cross-entropy along the middle axis of a dense (outer, length, inner) array of T.

struct Line : Seat {
    Index start, length, step;

    __device__ Line(const Teams& teams, Index count, Index inner) : Seat(teams) {
        start = line / inner * count * inner + line % inner;
        length = has_line ? count : 0;
        step = inner;
    }
};

#define ALONG(line, at) \
    for (Index j = line.member, at = line.start + j * line.step; j < line.length; \
         j += line.size, at += line.size * line.step)

// Taking away the largest element changes no probability, and keeps exp from overflowing.
__device__ inline T sum_of_exponentials(const Line& line, const T* x, T& largest) {
    largest = -(T)infinity();
    ALONG(line, at) largest = maximum(largest, x[at]);
    largest = line.largest(largest);
    T total = 0;
    ALONG(line, at) total += exp(x[at] - largest);
    return line.sum(total);
}

extern "C" __global__ void softmax(Teams teams, Index length, Index inner, const T* x, T* out) {
    Line line(teams, length, inner);
    T largest, total = sum_of_exponentials(line, x, largest);
    ALONG(line, at) out[at] = exp(x[at] - largest) / total;
}

extern "C" __global__ void log_softmax(Teams teams, Index length, Index inner, const T* x, T* out) {
    Line line(teams, length, inner);
    T largest, logarithm = log(sum_of_exponentials(line, x, largest));
    ALONG(line, at) out[at] = x[at] - largest - logarithm;
}

extern "C" __global__ void softmax_backward(
    Teams teams, Index length, Index inner, const T* grad, const T* result, T* out
) {
    Line line(teams, length, inner);
    T total = 0;
    ALONG(line, at) total += grad[at] * result[at];
    total = line.sum(total);
    ALONG(line, at) out[at] = result[at] * (grad[at] - total);
}

extern "C" __global__ void log_softmax_backward(
    Teams teams, Index length, Index inner, const T* grad, const T* result, T* out
) {
    Line line(teams, length, inner);
    T total = 0;
    ALONG(line, at) total += grad[at];
    total = line.sum(total);
    ALONG(line, at) out[at] = grad[at] - exp(result[at]) * total;
}

// One loss for each line. The classes have been checked.
extern "C" __global__ void cross_entropy(
    Teams teams, Index length, Index inner, const T* x, const Index* classes, T* losses
) {
    Line line(teams, length, inner);
    T largest, logarithm = log(sum_of_exponentials(line, x, largest));
    if (line.has_line && line.member == 0)
        losses[line.line] = logarithm - (x[line.start + classes[line.line] * inner] - largest);
}

// `shares` holds the gradient of each line's own loss.
extern "C" __global__ void cross_entropy_backward(
    Teams teams, Index length, Index inner, const T* x, const Index* classes, const T* shares, T* out
) {
    Line line(teams, length, inner);
    T largest, total = sum_of_exponentials(line, x, largest);
    ALONG(line, at) {
        T share = shares[line.line];
        out[at] = exp(x[at] - largest) / total * share - (j == classes[line.line] ? share : 0);
    }
}
