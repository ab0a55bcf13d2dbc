// One work group copies one tile through local memory: it reads in the source's order and writes
// in the target's, so that both are coalesced. A work item moves aligned vectors of READ words and
// then of WRITE words, also where the runs are ragged: start and end within a vector.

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

typedef union { READ_TYPE vector; WORD words[READ]; } Read;
typedef union { WRITE_TYPE vector; WORD words[WRITE]; } Write;

#define PERIODS(i, levels, n) (n ? (i) * levels[n].multiplier >> levels[n].shift : (i))
#define WALK(type, sum, i, levels, count, jump) \
    type sum = 0; \
    UNROLLED(n, count) sum += PERIODS(i, levels, n) * (type)levels[n].jump
#define WITH_GAPS(i) (((i) >> given.gap_shift) * GAP + (i))
// How many words of its aligned vector lie before this address.
#define SKEW(address, width) ((uint)(size_t)(address) / (uint)sizeof(WORD) % (width))

// A word in a vector: its index in the walk (x) and in its run (y). Vectors past the tile's end
// repeat the last.
INLINE uint2 word_in(uint vector, Runs runs, uint width, bool ragged)
{
    vector = min(vector, runs.last);
    if (!ragged)
        return vector * width;
    uint run = vector * runs.multiplier >> runs.shift;
    uint within = min((vector - run * runs.vectors) * width, runs.words - 1);
    return (uint2)(run * runs.words + within, within);
}

kernel void gather_gpu(global const uchar *restrict source, long offset,
                       global uchar *restrict target, Parameters given)
{
    local WORD staged[STAGED_WORDS];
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
        uint i = word_in(item + k * items, given.read_runs, READ, READ_RAGGED).x;
        WALK(INDEX, from, i, given.reading, READ_LEVELS, jump);
        WALK(uint, slot, i, given.reading, READ_LEVELS, staged_jump);
        uint skew = READ_RAGGED ? SKEW(source + from, READ) : 0;
        read[k].vector = *(global const READ_TYPE *)((global const WORD *)(source + from) - skew);
        slots[k] = READ_RAGGED ? first_slot + slot - skew : i;
    }
    UNROLLED(k, READ_ROUNDS) UNROLLED(j, READ) staged[WITH_GAPS(slots[k]) + j] = read[k].words[j];
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLLED(k, WRITE_ROUNDS) {
        if (WRITE_RAGGED && item + k * items > given.write_runs.last)
            break;
        uint2 i = word_in(item + k * items, given.write_runs, WRITE, WRITE_RAGGED);
        WALK(INDEX, to, i.x, given.writing, WRITE_LEVELS, jump);
        WALK(uint, slot, i.x, given.writing, WRITE_LEVELS, staged_jump);
        uint skew = WRITE_RAGGED ? SKEW(target + to, WRITE) : 0;
        global WORD *words = (global WORD *)(target + to) - skew;
#define IN_RUN(j) (!WRITE_RAGGED || i.y - skew + (j) < given.write_runs.words)
        Write write;
        UNROLLED(j, WRITE) {
            WALK(uint, own, i.x - skew + j, given.writing, WRITE_LEVELS, staged_jump);
            if (WRITE_EVENLY)  // the vector lies along one axis
                own = slot + (j - skew) * given.writing[0].staged_jump;
            write.words[j] = IN_RUN(j) ? staged[WITH_GAPS(first_slot + own)] : 0;
        }
        if (IN_RUN(0) && IN_RUN(WRITE - 1))
            *(global WRITE_TYPE *)words = write.vector;
        else
            UNROLLED(j, WRITE) if (IN_RUN(j)) words[j] = write.words[j];
    }
}
