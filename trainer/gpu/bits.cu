// Kernels on bit-sliced images. A line holds one bit of every image: image i is bit i % 32 of its word i / 32.
// A view's lines are in the order (plane, row, column).
//
// Each kernel does `items` independent pieces of work, on a grid of any size. Sums wrap around, as the CPU's do.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int BATCH_WORDS = BATCH_IMAGES / 32;

#define FOR_EACH(item, items) \
  for (i64 item = (i64)blockIdx.x * blockDim.x + threadIdx.x; item < items; item += (i64)gridDim.x * blockDim.x)

// An item is eight Booleans, which one product gathers into a byte.
extern "C" __global__ void pack_eights(i64 items, const u64* __restrict__ booleans, u8* __restrict__ bytes) {
  FOR_EACH(item, items) bytes[item] = (u8)(booleans[item] * 0x0102040810204080ull >> 56);
}

// An item is a word of one of an image's two strings (see layout.py).
extern "C" __global__ void pack_strings(i64 items, const u32* __restrict__ lines, u32* __restrict__ strings, int images,
                                        int line_words, int planes, int area, int string_words) {
  FOR_EACH(item, items) {
    const int image = item % images, word = item / images, first = 32 * (word % string_words);
    // The second string runs through the planes at each pixel.
    const int run = word < string_words ? 1 : planes;
    int plane = first % run, pixel = first / run;
    u32 bits = 0;
    for (int bit = 0; bit < min(32, planes * area - first); bit++) {
      bits |= (lines[(i64)(plane * area + pixel) * line_words + image / 32] >> image % 32 & 1) << bit;
      if (++plane == run) plane = 0, pixel++;
    }
    strings[(i64)image * 2 * string_words + word] = bits;
  }
}

// An item is a clause on 32 images. A literal is twice its line at the first patch, plus one if it is negated.
// `fired` is (batches, all_clauses, BATCH_WORDS), and is filled from `first_word` and `first_clause` on.
extern "C" __global__ void match(i64 items, const u32* __restrict__ lines, const i64* __restrict__ starts,
                                 const u32* __restrict__ literals, const int* __restrict__ boxes,
                                 u32* __restrict__ fired, int line_words, int width, int first_word, int first_clause,
                                 int all_clauses) {
  FOR_EACH(item, items) {
    const int word = item % line_words, clause = item / line_words, length = starts[clause + 1] - starts[clause];
    const int* const box = boxes + 4 * clause;
    const u32* const own = literals + starts[clause];
    u32 found = 0;
    for (int y = box[0]; y < box[1]; y++)
      for (int x = box[2]; x < box[3]; x++) {
        const u32* const patch = lines + (i64)(y * width + x) * line_words + word;
        u32 open = ~found;
        for (int at = 0; at < length && open; at++)
          open &= patch[(i64)(own[at] >> 1) * line_words] ^ (0 - (own[at] & 1));
        found |= open;
      }
    const i64 batch = (first_word + word) / BATCH_WORDS;
    fired[(batch * all_clauses + first_clause + clause) * BATCH_WORDS + (first_word + word) % BATCH_WORDS] = found;
  }
}

// An item is what SHARE_CLAUSES clauses give to one image and class. `sums` starts as zeros.
extern "C" __global__ void class_sums(i64 items, const u32* __restrict__ fired, const u32* __restrict__ weights,
                                      u32* sums, int clauses, int classes) {
  FOR_EACH(item, items) {
    const int cell = item % (BATCH_IMAGES * classes), first = item / (BATCH_IMAGES * classes) * SHARE_CLAUSES;
    const int image = cell / classes, column = cell % classes, last = min(first + SHARE_CLAUSES, clauses);
    u32 sum = 0;
    for (i64 clause = first; clause < last; clause++)
      sum += (fired[clause * BATCH_WORDS + image / 32] >> image % 32 & 1) * weights[clause * classes + column];
    atomicAdd(sums + cell, sum);
  }
}

// An item is one column's sum over the images on which one clause fires.
extern "C" __global__ void clause_sums(i64 items, const u32* __restrict__ fired, const u32* __restrict__ values,
                                       u32* __restrict__ sums, int columns) {
  FOR_EACH(item, items) {
    const u32* const words = fired + item / columns * BATCH_WORDS;
    const u32* const column = values + item % columns;
    u32 sum = 0;
    for (int word = 0; word < BATCH_WORDS; word++) {
      const u32 bits = words[word];
#pragma unroll
      for (int bit = 0; bit < 32; bit++) sum += (bits >> bit & 1) * column[(32 * word + bit) * columns];
    }
    sums[item] = sum;
  }
}
