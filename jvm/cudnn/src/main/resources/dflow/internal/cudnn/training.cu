// Losses and updates. It follows kernels.cu in one module.

// Leaves one sum for each block, which the host adds up.
__device__ void report(double value, double *sums) {
  __shared__ double warps[32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / 32; warp++) value += warps[warp];
    sums[blockIdx.x] = value;
  }
}

KERNEL pick_classes(int size, int width, const float *scores, const float *classes,
                    const float *weights, float scale, float *gradient, double *sums) {
  double sum = 0;
  EACH(at, size) {
    float label = classes[at / width], weight = weights ? weights[at / width] : 1;
    bool picked = weight != 0 && at % width == int(label);
    gradient[at] = picked ? -weight * scale : 0;
    if (picked) sum -= double(scores[at]) * weight;
    // A kernel cannot raise an error, so a class that does not exist spoils the loss.
    if (weight != 0 && !(label >= 0 && label < width)) sum = nanf("");
  }
  report(sum, sums);
}

KERNEL total(const size_t *table, int squares, double *sums) {
  Chunk chunk(table);
  double sum = 0;
  EACH_IN_CHUNK(at, chunk) {
    double value = chunk.arrays[0][at];
    sum += squares ? value * value : value;
  }
  report(sum, sums);
}

// Each average keeps one share of itself and takes another. With no squares, this is SGD.
KERNEL update(const size_t *table, float clip, float mean_keep, float mean_take, float square_keep,
              float square_take, float root_scale, float epsilon, float value_keep, float rate) {
  Chunk chunk(table);
  auto [values, gradient, means, squares] = chunk.arrays;
  EACH_IN_CHUNK(at, chunk) {
    float slope = clip * gradient[at], value = values[at], square = squares ? squares[at] : 0;
    float step = means[at] = mean_keep * means[at] + mean_take * slope;
    if (squares) {
      square = squares[at] = square_keep * square + square_take * slope * slope;
      step /= sqrtf(square) * root_scale + epsilon;
    }
    values[at] = value_keep * value - rate * step;
  }
}
