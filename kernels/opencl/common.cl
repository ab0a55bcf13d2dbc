// Put in front of every kernel.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("unroll") for (uint i = 0; i < (count); i++)
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

// Division of a number below 2^31 by a divisor that the host prepared (`packing.pack_divisor`).
typedef struct {
    uint value, multiplier, shift;
} Divisor;

INLINE uint divide(uint n, Divisor divisor)
{
    return (mul_hi(n, divisor.multiplier) + n) >> divisor.shift;
}

// An axis along which there are several tiles.
typedef struct {
    long step, last, source_stride, target_stride;
    Divisor tiles;
    uint padding;
} GridAxis;

// Adds one axis's share of a tile's corner to `offsets` (source, target), and returns the rest
// of the tile's number. The last tile is moved back to end with the axis, so no tile is partial.
// Where two overlap, both write the same values.
INLINE uint place(uint tile, GridAxis axis, long2 *offsets)
{
    uint rest = divide(tile, axis.tiles);
    long start = min((tile - rest * axis.tiles.value) * axis.step, axis.last);
    *offsets += start * (long2)(axis.source_stride, axis.target_stride);
    return rest;
}
