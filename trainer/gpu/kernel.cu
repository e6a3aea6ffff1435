// The learning rule in CUDA. machine.py says where each bit lies, and program.py defines the capitals.
//
// A team of blocks trains each class. They share out its clauses, and add up their votes at a barrier once a step.
// A warp works on one clause at a time: in matching, each lane has 32 patches; in feedback, 32 automata.

typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 ALL = 0xffffffffu;
constexpr int CHUNKS = SPAN_WORDS / 32;
constexpr int POSITIONS = PATCH_ROWS + PATCH_COLUMNS - 2;
constexpr int ROW_BITS = WINDOW_WIDTH * PLANES;
constexpr int MEMBER_BITS = 16;  // the low bits of a tally count the blocks that have voted
constexpr u32 PADDING = PATCHES_WORD << 7;  // the entry that holds at every patch

enum Feedback { RECOGNISE, ERASE, REJECT };  // Types Ia, Ib and II

struct Clause {
  u32* automata;
  u32* list;
  int* size;
  const u32* offsets;
  u32* board;  // 32 words of shared memory, on which its warp's lanes show each other entries of the list
};

__device__ __forceinline__ u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}

// The lowest `count` bits, for any count.
__device__ __forceinline__ u32 low_bits(int count) {
  return count <= 0 ? 0 : count >= 32 ? ALL : (1u << count) - 1;
}

__device__ __forceinline__ u32 running_total(u32 value, int lane) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    u32 below = __shfl_up_sync(ALL, value, distance);
    if (lane >= distance) value += below;
  }
  return value;
}

// A list's entry for the span that starts at bit `offset` of the tile: its word's place in bytes, above its shift.
__device__ __forceinline__ u32 list_entry(u32 offset) { return offset >> 5 << 7 | offset % 32; }

// 32 patches' worth of a literal.
__device__ __forceinline__ u32 literal(const u32* tile_at_lane, u32 entry) {
  const u32* word = (const u32*)((const char*)tile_at_lane + (entry >> 5));
  // Where a word is a whole row, no patch reaches into the next.
  return __funnelshift_r(word[0], WIDTH == 32 ? 0u : word[1], entry);
}

// The patches, in word 32 * chunk + lane of a span, on which every literal of the clause holds.
// `entry` is the lane's own of the list, which the caller can load ahead.
__device__ __forceinline__ u32 match(const u32* tile, const Clause& clause, u32 entry, int chunk, int lane) {
  const u32* at = tile + 32 * chunk + lane;
  u32 patches = at[PATCHES_WORD];
#pragma unroll 1
  for (int done = 32;; entry = clause.list[done + lane], done += 32) {
    __syncwarp();
    clause.board[lane] = entry;
    __syncwarp();
    const u32 listed = __ballot_sync(ALL, entry != PADDING);
#pragma unroll
    for (int first = 0; first < 32; first += 8) {
      const uint4 a = *(const uint4*)(clause.board + first), b = *(const uint4*)(clause.board + first + 4);
      patches &= literal(at, a.x) & literal(at, a.y) & literal(at, a.z) & literal(at, a.w) &
                 literal(at, b.x) & literal(at, b.y) & literal(at, b.z) & literal(at, b.w);
      if (!__any_sync(ALL, patches != 0) || listed >> min(first + 8, 31) == 0) return patches;
    }
    if (done == CAPACITY) break;
  }
#pragma unroll 1
  for (int word = 0; word < 2 * FEATURE_WORDS; word++)  // the list is full, so it may have left some out
    for (u32 bits = clause.automata[(SLICES - 1) * WORDS + word]; bits; bits &= bits - 1)
      patches &= literal(at, list_entry(clause.offsets[32 * word + __ffs(bits) - 1]));
  return patches;
}

__device__ __forceinline__ bool fires(const u32* tile, const Clause& clause, u32 entry, int lane) {
  for (int chunk = 0; chunk < CHUNKS; chunk++)
    if (__any_sync(ALL, match(tile, clause, entry, chunk, lane) != 0)) return true;
  return false;
}

// One of the patches that a firing clause matches, uniformly, as its bit in a span.
__device__ __forceinline__ int pick_patch(const u32* tile, const Clause& clause, u32 draw, int lane) {
  if (POSITIONS == 0) return 0;
  const u32 entry = clause.list[lane];
  u32 patches = 0, count = 0;
  for (int chunk = 0; chunk < CHUNKS; chunk++) {
    patches = match(tile, clause, entry, chunk, lane);
    count += __popc(patches);
  }
  u32 through = running_total(count, lane), rank = __umulhi(draw, __shfl_sync(ALL, through, 31));
  for (int chunk = 0; chunk < CHUNKS; chunk++) {
    if (CHUNKS > 1) patches = match(tile, clause, entry, chunk, lane), through = running_total(__popc(patches), lane);
    if (const u32 past = __ballot_sync(ALL, rank < through)) {
      const int word = __ffs(past) - 1;
      rank -= __shfl_sync(ALL, through - __popc(patches), word);
      const u32 bits = __shfl_sync(ALL, patches, word);
      return 32 * (32 * chunk + word) + __ffs(__ballot_sync(ALL, (u32)__popc(bits & low_bits(lane + 1)) > rank)) - 1;
    }
    rank -= __shfl_sync(ALL, through, 31);
  }
  return 0;
}

// Features 32 * word onwards of one patch.
__device__ __forceinline__ u32 features(const u32* __restrict__ string, int patch, int word) {
  const int first = 32 * word, columns = PATCH_ROWS - 1 - first, pixels = POSITIONS - first;
  u32 bits = low_bits(patch / WIDTH - first) | (low_bits(columns + patch % WIDTH) & ~low_bits(columns));
  for (int filled = max(pixels, 0); filled < 32;) {
    const int row = (filled - pixels) / ROW_BITS, along = (filled - pixels) % ROW_BITS;
    if (row >= WINDOW_HEIGHT) break;
    const int from = (patch + row * WIDTH) * PLANES + along;
    const u32 run = __funnelshift_r(string[from >> 5], string[(from >> 5) + 1], from);
    bits |= (run & low_bits(ROW_BITS - along)) << filled;
    filled += ROW_BITS - along;
  }
  return bits;
}

// A word of included literals, less the bounds on a patch's row or column that a tighter one in the word implies.
__device__ __forceinline__ u32 without_implied(u32 bits, int word) {
  const bool negated = word >= FEATURE_WORDS;
  const int first = 32 * (negated ? word - FEATURE_WORDS : word);
  const u32 rows = low_bits(PATCH_ROWS - 1 - first), positions = low_bits(POSITIONS - first);
  auto tightest = [=](u32 own) { return own & (negated ? 0 - own : ~low_bits(31 - __clz(own))); };
  return (bits & ~positions) | tightest(bits & rows) | tightest(bits & positions & ~rows);
}

// Rebuilds a clause's list and size from its automata. The words take turns to give a literal, as neighbours
// tend to hold together, and unlike ones end a match sooner.
__device__ __forceinline__ void relist(const Clause& clause, int lane) {
  int size = 0, length = 0;
  for (int first = 0; first < 2 * FEATURE_WORDS; first += 32) {
    const int word = first + lane;
    u32 bits = word < 2 * FEATURE_WORDS ? clause.automata[(SLICES - 1) * WORDS + word] : 0;
    size += __popc(bits);
    bits = without_implied(bits, word);
    for (u32 giving; length < CAPACITY && (giving = __ballot_sync(ALL, bits != 0)); bits &= bits - 1) {
      const int place = length + __popc(giving & low_bits(lane));
      if (bits && place < CAPACITY) clause.list[place] = list_entry(clause.offsets[32 * word + __ffs(bits) - 1]);
      length += __popc(giving);
    }
  }
  if (length + lane < min(CAPACITY, length / 32 * 32 + 32)) clause.list[length + lane] = PADDING;
  size = running_total(size, lane);
  if (lane == 31) *clause.size = size;
}

// Steps a clause's automata, and returns whether a literal was included or excluded. They pass by the nearest cache,
// which is better spent on the lists.
__device__ __forceinline__ bool apply_feedback(const Clause& clause, Feedback kind, bool boosted,
                                               const u32* __restrict__ string, int patch,
                                               const u32* __restrict__ coin_table, u32 draw, int lane) {
  u32 flips = 0;
  for (int word = lane; word < 2 * FEATURE_WORDS; word += 32) {
    const bool negated = word >= FEATURE_WORDS;
    const int feature_word = negated ? word - FEATURE_WORDS : word;
    u32 states[SLICES], highest = ALL, above_lowest = 0;
#pragma unroll
    for (int bit = 0; bit < SLICES; bit++) states[bit] = __ldcg(clause.automata + bit * WORDS + word);

    // Type II raises the false literals as Type Ia raises the true ones, and has no coins.
    u32 raised = kind == ERASE ? 0 : features(string, patch, feature_word) ^ (negated != (kind == REJECT) ? ALL : 0);
    u32 coins = kind == REJECT ? 0 : coin_table[(draw >> 5) % COIN_WORDS + word];
    coins = __funnelshift_r(coins, coins, draw);
    const u32 up = boosted ? raised : raised & ~coins, down = ~raised & coins;

#pragma unroll
    for (int bit = 0; bit < SLICES; bit++) highest &= states[bit], above_lowest |= states[bit];
    u32 carry = ((up & ~highest) | (down & above_lowest)) & low_bits(FEATURES - 32 * feature_word);
#pragma unroll
    for (int bit = 0; bit < SLICES; bit++) {
      if (carry) __stcg(clause.automata + bit * WORDS + word, states[bit] ^ carry);
      if (bit == SLICES - 1) flips |= carry;
      carry &= states[bit] ^ down;
    }
  }
  __syncwarp();  // every lane has read the old list before any writes the new
  return __any_sync(ALL, flips != 0);
}

// Adds a block's votes to its team's, and waits for the rest. One word is both the barrier and the sum.
// The wait ends only because a cooperative launch keeps all of a team's blocks resident together.
__device__ __forceinline__ i64 class_sum(u64* tally, u64 votes, int team_size) {
  if (team_size == 1) return (i64)votes;
  const u64 mine = (votes << MEMBER_BITS) + 1;
  u64 seen = atomicAdd(tally, mine) + mine;
  while ((seen & low_bits(MEMBER_BITS)) != (u64)team_size) seen = *(volatile u64*)tally;
  return (i64)seen >> MEMBER_BITS;
}

__device__ __forceinline__ void prefetch(const u32* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.L2 [%0];" : : "l"(address));
#endif
}

// Takes each class through its steps `skip` to `skip + count`.
extern "C" __global__ void __launch_bounds__(TRAIN_THREADS, 1024 / TRAIN_THREADS)
train_steps(const u32* __restrict__ images, const u32* __restrict__ steps, const i64* __restrict__ starts,
            const bool* __restrict__ active, const u32* __restrict__ coin_table, const u32* __restrict__ offsets,
            const u32* __restrict__ blank_tile, u32* automata, int* weights, u32* lists, int* sizes, bool* fired,
            u64* tallies, u32* spilled_tiles, int classes, int clauses_per_class, int T, int weighted, int boosted,
            int most_literals, int team_size, int skip, int count) {
  __shared__ u32 shared_tile[TILE_IS_SHARED ? TILE_WORDS + STRING_WORDS : 1];  // with the image's second string
  __shared__ uint4 boards[TRAIN_THREADS / 4];
  __shared__ int queue[TRAIN_THREADS], queued[2];
  __shared__ i64 warp_votes[TRAIN_THREADS / 32];
  __shared__ u32 shortfall;

  const int thread = threadIdx.x, threads = blockDim.x, lane = thread % 32, warps = blockDim.x / 32;
  const int warp = __shfl_sync(ALL, thread / 32, 0);  // which tells the compiler that a warp's lanes branch together
  const int member = blockIdx.x % team_size, mine = (clauses_per_class - member + team_size - 1) / team_size;
  const u32 warp_count = (mine - warp + warps - 1) / warps, warp_stride = warps * team_size;
  u32* const tile = TILE_IS_SHARED ? shared_tile : spilled_tiles + (size_t)blockIdx.x * TILE_WORDS;
  auto clause_at = [&](u32 index) {
    return Clause{automata + (size_t)index * SLICES * WORDS, lists + (size_t)index * CAPACITY, sizes + index, offsets,
                  (u32*)boards + 32 * warp};
  };

  for (int word = PATCHES_WORD + thread; word < TILE_WORDS; word += threads) tile[word] = blank_tile[word];
  if (thread < TRAIN_THREADS / 32) warp_votes[thread] = 0;
  if (thread == 0) queued[0] = queued[1] = 0;
  int turn = 0;  // which of the two queue counters is in use, while the other is cleared

  for (int owner = blockIdx.x / team_size; owner < classes; owner += gridDim.x / team_size) {
    // Members take clauses in turn, so that each has as many positive as negative ones. So do a member's warps.
    const int first = owner * clauses_per_class + member, warp_first = first + warp * team_size;
    const i64 begin = starts[owner] + skip, end = min(starts[owner + 1], begin + count);
    if (skip == 0)
      for (int index = warp_first, left = warp_count; left--; index += warp_stride)
        relist(clause_at(index), lane), fired[index] = false;

    for (i64 step = begin; step < end; step++) {
      const u32* const image = images + (size_t)(steps[2 * step] >> 1) * 2 * STRING_WORDS;
      const u32* const second_string = TILE_IS_SHARED ? tile + TILE_WORDS : image + STRING_WORDS;
      const int direction = steps[2 * step] & 1 ? 1 : -1;
      const u32 step_key = steps[2 * step + 1];
      for (int word = thread; word < STRING_WORDS; word += threads) {
        tile[word] = image[word];
        tile[STRING_WORDS + word] = ~image[word];
        if (TILE_IS_SHARED) tile[TILE_WORDS + word] = image[STRING_WORDS + word];
      }
      if (step + 1 < end && 8 * thread < 2 * STRING_WORDS)
        prefetch(images + (size_t)(steps[2 * step + 2] >> 1) * 2 * STRING_WORDS + 8 * thread);
      __syncthreads();

      i64 votes = 0;
      const u32* next = clause_at(warp_first).list + lane;
      u32 coming = warp_count ? *next : 0;
      for (int index = warp_first, left = warp_count; left--; index += warp_stride) {
        const u32 entry = coming;
        if (left) coming = *(next += (size_t)warp_stride * CAPACITY);
        if (fires(tile, clause_at(index), entry, lane)) {
          const int weight = weights[index];
          if (active[index]) fired[index] = true, votes += weight;
        }
      }
      if (lane == 0) warp_votes[warp] = votes;
      __syncthreads();

      for (int base = 0; base < mine; base += threads, turn ^= 1) {
        // All that needs no class sum is done before the wait for it.
        const int index = first + min(base + thread, mine - 1) * team_size;
        const bool takes_part = base + thread < mine && active[index], on = base + thread < mine && fired[index];
        const int weight = base + thread < mine ? weights[index] : 0;
        const u32 key = mix(step_key ^ (u32)index * CLAUSE_STRIDE);
        const bool type_one = (weight > 0) == (direction > 0), short_enough = sizes[index] <= most_literals;
        if (base == 0) {
          if (thread == 0) {
            votes = 0;
#pragma unroll
            for (int each = 0; each < TRAIN_THREADS / 32; each++) votes += warp_votes[each];
            shortfall = T - direction * max(-(i64)T, min((i64)T, class_sum(tallies + step, votes, team_size)));
          }
          __syncthreads();
        }

        // Whether a draw is below the oracle's limit, without its division.
        auto chosen = [&](u32 draw) {
          return (u64)((draw >> (32 - CHANCE_BITS)) + 1) * (u32)T <= (u64)shortfall << (CHANCE_BITS - 1);
        };
        if (takes_part && chosen(key) && (type_one || on)) {
          // Those that need a patch are slower. They queue from the front, so that the warps share them evenly.
          const Feedback kind = !type_one ? REJECT : on && short_enough ? RECOGNISE : ERASE;
          const int before = atomicAdd(queued + turn, kind == ERASE ? 1 << 16 : 1);
          queue[kind == ERASE ? TRAIN_THREADS - 1 - (before >> 16) : before & 0xffff] = 4 * index + kind;
        }
        if (on) fired[index] = false;
        if (weighted && on && chosen(mix(key + WEIGHT_DRAW)) && weight != -direction)
          weights[index] = weight + direction;
        if (thread == 0) queued[turn ^ 1] = 0;
        __syncthreads();

        const int front = queued[turn] & 0xffff, length = front + (queued[turn] >> 16);
        for (int place = warp; place < length; place += warps) {
          const u32 waiting = queue[place < front ? place : place + TRAIN_THREADS - length], index = waiting / 4;
          const u32 key = mix(step_key ^ index * CLAUSE_STRIDE);
          const Feedback kind = (Feedback)(waiting % 4);
          const Clause clause = clause_at(index);
          const int patch = kind == ERASE ? 0 : pick_patch(tile, clause, mix(key + PATCH_DRAW), lane);
          if (apply_feedback(clause, kind, boosted, second_string, patch, coin_table, mix(key + COIN_DRAW), lane))
            relist(clause, lane);
        }
        __syncthreads();
      }
    }
  }
}
