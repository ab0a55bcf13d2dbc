// One work group copies one tile through local memory: it reads in the source's order and writes
// in the target's, so that both are coalesced. A work item moves aligned vectors of READ words and
// then of WRITE words. Runs may be ragged: start and end within a vector. Then a little more than
// the run is read, and its first and last words are written one by one.

// Word i of a walk through the tile lies at the sum, over the walk's levels, of i / period * jump.
typedef struct {
    long jump;        // in global memory, in bytes
    int staged_jump;  // in local memory, in words
    uint multiplier, shift;  // i / period is i * multiplier >> shift; the first period is 1
    uint padding;
} Level;

typedef struct {
    uint words, vectors;     // of one run
    uint multiplier, shift;  // these divide by `vectors`
    uint last;               // the number of the tile's last vector
} Runs;

typedef struct {
    GridAxis grid[GRID_RANK];
    Level reading[READ_LEVELS], writing[WRITE_LEVELS];
    Runs read_runs, write_runs;
    uint gap_shift;  // a gap after every 2^gap_shift words spreads a column over the memory banks
    uint padding;
} Parameters;

#define CELLS (sizeof(READ_TYPE) / sizeof(CELL))  // a CELL is as wide as a memory bank, if possible
typedef union { READ_TYPE vector; CELL cells[CELLS]; } Read;
typedef union { WRITE_TYPE vector; WORD words[WRITE]; } Write;

#define PERIODS(i, levels, n) (n ? (i) * levels[n].multiplier >> levels[n].shift : (i))
#define WALK(type, sum, i, levels, count, jump) \
    type sum = 0; \
    UNROLLED(n, count) sum += PERIODS(i, levels, n) * (type)levels[n].jump
#define WITH_GAPS(i) (((i) >> given.gap_shift) * GAP + (i))
// How many words of its aligned vector lie before this address.
#define SKEW(address, width) ((uint)(size_t)(address) / (uint)sizeof(WORD) % (width))

// The index in the walk at which a vector's run starts (x), and about where in it the vector lies
// (y). Vectors past the tile's end repeat the last.
INLINE uint2 locate(uint vector, Runs runs, uint width, bool ragged)
{
    vector = min(vector, runs.last);
    uint run = ragged ? vector * runs.multiplier >> runs.shift : 0;
    return (uint2)(run * runs.words, (vector - run * runs.vectors) * width);
}

kernel void gather_gpu(global const uchar *restrict source, long offset,
                       global uchar *restrict target, Parameters given)
{
    local WORD staged[STAGED_WORDS] __attribute__((aligned(16)));
    long2 corner = 0;
    uint tile = get_group_id(0);
    UNROLLED(i, GRID_RANK) tile = place(tile, given.grid[i], &corner);
    source += corner.x * (long)sizeof(WORD) + offset;
    target += corner.y * (long)sizeof(WORD);
    const uint item = get_local_id(0), items = get_local_size(0);
    const uint first_slot = READ_RAGGED ? SKEW(source, READ) : 0;

    // All loads start before any is used.
    Read read[READ_ROUNDS];
    uint slots[READ_ROUNDS];
    UNROLLED(k, READ_ROUNDS) {
        uint2 at = locate(item + k * items, given.read_runs, READ, READ_RAGGED);
        uint i = at.x + (READ_RAGGED ? min(at.y, given.read_runs.words - 1) : at.y);
        WALK(INDEX, from, i, given.reading, READ_LEVELS, jump);
        WALK(uint, slot, i, given.reading, READ_LEVELS, staged_jump);
        uint skew = READ_RAGGED ? SKEW(source + from, READ) : 0;
        read[k].vector = *(global const READ_TYPE *)((global const WORD *)(source + from) - skew);
        slots[k] = READ_RAGGED ? first_slot + slot - skew : i;
    }
    UNROLLED(k, READ_ROUNDS) UNROLLED(j, CELLS)
        ((local CELL *)(staged + WITH_GAPS(slots[k])))[j] = read[k].cells[j];
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint run = given.write_runs.words;
    UNROLLED(k, WRITE_ROUNDS) {
        uint2 at = locate(item + k * items, given.write_runs, WRITE, WRITE_RAGGED);
        uint i = at.x + at.y;
        WALK(INDEX, to, i, given.writing, WRITE_LEVELS, jump);
        WALK(uint, slot, i, given.writing, WRITE_LEVELS, staged_jump);
        // On to the next aligned vector, or back to the one before if that would overhang.
        int ahead = WRITE_RAGGED ? -SKEW(target + to, WRITE) % WRITE : 0;
        ahead -= WRITE_RAGGED && at.y + ahead + WRITE > run ? WRITE : 0;
        Write write;
        UNROLLED(j, WRITE) {
            WALK(uint, own, i + ahead + j, given.writing, WRITE_LEVELS, staged_jump);
            if (WRITE_EVENLY)  // the vector lies along one axis
                own = slot + (ahead + j) * given.writing[0].staged_jump;
            write.words[j] = staged[WITH_GAPS(first_slot + own)];
        }
        *(global WRITE_TYPE *)((global WORD *)(target + to) + ahead) = write.vector;
    }
#if WRITE_RAGGED
    // WRITE items take each run's head, and as many its tail.
    for (uint end = item; end / (2 * WRITE) * given.write_runs.vectors <= given.write_runs.last;
         end += items) {
        uint j = end % WRITE, tail = end / WRITE % 2;
        uint i = end / (2 * WRITE) * run + (tail ? run - 1 - j : j);
        WALK(INDEX, to, i, given.writing, WRITE_LEVELS, jump);
        WALK(uint, slot, i, given.writing, WRITE_LEVELS, staged_jump);
        uint skew = SKEW(target + to, WRITE);
        if (j < (tail ? WRITE - 1 - skew : skew))  // its vector overhangs the run
            *(global WORD *)(target + to) = staged[WITH_GAPS(first_slot + slot)];
    }
#endif
}
