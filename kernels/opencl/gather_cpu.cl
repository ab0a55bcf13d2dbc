// One work item copies one tile, in blocks of ACROSS x ALONG words that it turns in registers.
// ACROSS counts words that are consecutive in the source, ALONG in the target.

typedef struct {
    long length, step, source_stride, target_stride;
} Loop;

typedef struct {
    long source_pitch, target_pitch;  // from one vector or row of a block to the next
    long grid_rank, tile_rank;
    GridAxis grid[GRID_RANK];
    Loop loops[TILE_RANK];  // innermost first; only the first two step by more than 1
} Parameters;

// PoCL splits vload8 into scalar loads, but keeps a packed vector whole.
typedef JOIN(WORD, 8) Vector;
typedef struct __attribute__((packed)) { Vector words; } Unaligned;

// OpenCL's own prefetch does nothing on PoCL, but not every compiler has Clang's builtin.
#if PORTABLE
#define PREFETCH(address) prefetch(address, 1)
#else
#define PREFETCH(address) __builtin_prefetch(address)
#endif

#define VECTORS (ACROSS * ALONG / 8)

// Word i of the turned block.
#define READ_AT(i) ((i) % ALONG * ACROSS + (i) / ALONG)
#if PORTABLE
#define TURNED(i) ((WORD *)block)[READ_AT(i)]
#else
#define TURNED(i) block[READ_AT(i) / 8][READ_AT(i) % 8]
#endif

INLINE void copy_block(global const WORD *source, global WORD *target,
                       long source_pitch, long target_pitch)
{
#if !VECTORISED
    UNROLLED(a, ACROSS) UNROLLED(b, ALONG)
        target[a * target_pitch + b] = source[b * source_pitch + a];
#else
    Vector block[VECTORS], turned[VECTORS];
    UNROLLED(v, VECTORS) block[v] = ((global const Unaligned *)(source + v * source_pitch))->words;
#if ALONG == 8 && (ACROSS == 4 || ACROSS == 8)
    // Parting even and odd words, again and again, compiles to far fewer shuffles.
    #pragma unroll
    for (int parts = 1; parts < ACROSS; parts *= 2) {
        UNROLLED(v, VECTORS) {
            Vector first = block[2 * v % VECTORS], second = block[2 * v % VECTORS + 1];
            turned[v] = 2 * v < VECTORS ? (Vector)(first.even, second.even)
                                        : (Vector)(first.odd, second.odd);
        }
        UNROLLED(v, VECTORS) block[v] = turned[v];
    }
#else
    UNROLLED(v, VECTORS) turned[v] = (Vector)(
        TURNED(8 * v), TURNED(8 * v + 1), TURNED(8 * v + 2), TURNED(8 * v + 3),
        TURNED(8 * v + 4), TURNED(8 * v + 5), TURNED(8 * v + 6), TURNED(8 * v + 7));
#endif
    UNROLLED(v, VECTORS) ((global Unaligned *)(target + v * target_pitch))->words = turned[v];
#if VECTORS == 8
    // What the outer loop will read, two turns from now.
    UNROLLED(v, VECTORS) PREFETCH(source + v * source_pitch + 16);
#endif
#endif
}

kernel void gather_cpu(global const uchar *buffer, long offset, global WORD *target, Parameters given)
{
    long2 corner = 0;
    uint tile = get_global_id(0);
    for (int i = 0; i < given.grid_rank; i++)
        tile = place(tile, given.grid[i], &corner);
    global const WORD *source = (global const WORD *)(buffer + offset) + corner.x;
    target += corner.y;

    const Loop inner = given.loops[0], outer = given.loops[1];
    const long source_pitch = given.source_pitch, target_pitch = given.target_pitch;
    long position[TILE_RANK] = {0};
    for (int loop = 0; loop < given.tile_rank;) {
        // Like the last tile, the last block moves back to stay whole.
        for (long i = 0; i < outer.length; i += outer.step) {
            long a = min(i, outer.length - outer.step);
            for (long j = 0; j < inner.length; j += inner.step) {
                long b = min(j, inner.length - inner.step);
                copy_block(source + a * outer.source_stride + b * inner.source_stride,
                           target + a * outer.target_stride + b * inner.target_stride,
                           source_pitch, target_pitch);
            }
        }
        // Count through the other loops like an odometer.
        for (loop = 2; loop < given.tile_rank; loop++) {
            long move = position[loop] + 1 < given.loops[loop].length ? 1 : -position[loop];
            position[loop] += move;
            source += move * given.loops[loop].source_stride;
            target += move * given.loops[loop].target_stride;
            if (move > 0)
                break;
        }
    }
}
