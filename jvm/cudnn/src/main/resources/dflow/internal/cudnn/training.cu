// Losses and updates. It follows kernels.cu in one module.

// It follows the Java enum of the same name.
enum class Loss { MSE, MAE, HUBER, CROSS_ENTROPY, BINARY_CROSS_ENTROPY, QUANTILE };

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

// Each target has `spread` adjacent scores: one, a row of classes, or one for each level.
KERNEL loss(int size, int spread, Loss kind, const float *levels, const float *scores,
            const float *targets, const float *weights, float scale, float *gradient,
            double *sums) {
  double total = 0;
  EACH(at, size) {
    float score = scores[at], target = targets[at / spread], error = score - target;
    float weight = weights ? weights[at / spread] : 1;
    float cost, slope;
    switch (kind) {
      case Loss::MSE:
        slope = 2 * error;
        cost = error * error;
        break;
      case Loss::MAE:
        slope = (error > 0) - (error < 0);
        cost = fabsf(error);
        break;
      case Loss::HUBER:
        slope = fmaxf(-1, fminf(1, error));
        cost = slope * (error - 0.5f * slope);
        break;
      case Loss::CROSS_ENTROPY: {
        bool picked = weight != 0 && at % spread == int(target);
        slope = picked ? -1 : 0;
        cost = picked ? -score : 0;
        // A kernel cannot raise an error, so a class that does not exist spoils the loss.
        if (weight != 0 && !(target >= 0 && target < spread)) cost = nanf("");
        break;
      }
      case Loss::BINARY_CROSS_ENTROPY:
        slope = (1 - target) * sigmoid(score) - target * sigmoid(-score);
        cost = (1 - target) * softplus(score) + target * softplus(-score);
        break;
      default:
        slope = ((error > 0) - levels[at % spread]) / spread;
        cost = slope * error;
    }
    gradient[at] = slope * weight * scale;
    total += double(cost) * weight;
  }
  report(total, sums);
}

KERNEL sum_of_squares(const size_t *table, double *sums) {
  Chunk chunk(table);
  double total = 0;
  EACH_IN_CHUNK(at, chunk) total += double(chunk.arrays[0][at]) * chunk.arrays[0][at];
  report(total, sums);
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
