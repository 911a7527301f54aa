// Records when the last launch of a profiled plan ended.

KERNEL(stamp, 32, 1) { await_wave(launch); }
