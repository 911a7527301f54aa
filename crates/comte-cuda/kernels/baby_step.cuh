// One baby step of a linear transform, at WIDTH adjacent positions: two sums of digits times keys and of a scaled operand.
//
// Its entries are (digit, key, key) for each product, and then (operand, access, constant) for each of its two sums.
// Whatever is absent has a null address and counts as zero. Unless it is COMPUTED, a step is just its two operands.

constexpr int SCALED = 3 * PRODUCTS, STEP_ENTRIES = SCALED + 2;

struct Permuted {
  u32 words[WIDTH], source, galois;

  FUNCTION void start(Entry operand, u32 position) {
    galois = operand.galois();
    source = source_position(position, galois);
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) words[i] = 0;
    if (operand.address) load<WIDTH>(words, operand.address + (source & (DEGREE - WIDTH)));
  }

  FUNCTION void finish() { permute<WIDTH>(words, source, galois); }
};

struct BabyStep {
  Permuted digits[PRODUCTS + 1], scaled[2];
  u32 keys[PRODUCTS + 1][2][WIDTH];

  // Starts all the loads.
  FUNCTION void start(const Entry* entries, u32 position) {
#pragma unroll
    for (int i = 0; i < PRODUCTS; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int w = 0; w < WIDTH; ++w) keys[i][half][w] = 0;
        if (const u32* key = entries[3 * i + 1 + half].address) load<WIDTH>(keys[i][half], key + position, true);
      }
      digits[i].start(entries[3 * i], position);
    }
    scaled[0].start(entries[SCALED], position);
    scaled[1].start(entries[SCALED + 1], position);
  }

  // Both sums, canonical. If they are COMPUTED, they are divided by 2^32.
  FUNCTION void finish(u32 (&values)[2][WIDTH], const Entry* entries, Prime p) {
#pragma unroll
    for (int i = 0; i < PRODUCTS; ++i) digits[i].finish();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      u64 sums[WIDTH] = {};
      if (!COMPUTED || entries[SCALED + half].address) {
        scaled[half].finish();
#pragma unroll
        for (int w = 0; w < WIDTH; ++w) sums[w] = (u64)scaled[half].words[w] * (COMPUTED ? entries[SCALED + half].b : 1);
      }
#pragma unroll
      for (int w = 0; w < WIDTH; ++w) {
#pragma unroll
        for (int i = 0; i < PRODUCTS; ++i) {
          sums[w] = multiply_add(digits[i].words[w], keys[i][half][w], sums[w]);
          if (i > 0 && (i % 2 == 0 || i == PRODUCTS - 1)) sums[w] = p.fold(sums[w]);
        }
        values[half][w] = COMPUTED ? p.montgomery(sums[w]) : (u32)sums[w];
      }
    }
  }
};
