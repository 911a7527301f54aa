// The column half of a transform that no conversion took in. A thread holds WIDTH whole columns.
// Job: (input, q, -), (output, -, -), (twiddles, scale pair), (-, pair of the first twiddle times the scale).

KERNEL(columns, 128, 1) {
  const Entry* job = resolve_job(launch, shared_memory);
  const Prime p = {job[0].a, 0};
  const u32 column = (blockIdx.x * 128 + threadIdx.x) * WIDTH;
  const uint4 head = make_uint4(job[2].a, job[2].b, job[3].a, job[3].b);
  uint4 twiddles[(ROWS + 1) / 2];
#pragma unroll
  for (int n = 1; n < ROWS / 2; ++n) twiddles[n] = __ldg((const uint4*)job[2].address + n);
  const auto chunk = [&](int n) { return twiddles[n]; };

  await_wave(launch);
  u32 x[ROWS * WIDTH];
#pragma unroll
  for (int row = 0; row < ROWS; ++row) load<WIDTH>(x + row * WIDTH, job[0].address + column + row * ROW_WORDS);
  if (FORWARD)
    forward_stages<ROWS, SCALED>(x, head, chunk, p);
  else
    inverse_stages<ROWS, SCALED>(x, head, chunk, p);
  u32* output = job[1].address + column;
#pragma unroll
  for (int row = 0; row < ROWS; ++row) store<WIDTH>(output + row * ROW_WORDS, x + row * WIDTH);
  join_wave(launch);
}
