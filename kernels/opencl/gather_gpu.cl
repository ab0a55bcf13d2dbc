// One work group copies one tile through local memory: it reads in the source's order and writes
// in the target's, so that both are coalesced. A work item moves PER_ITEM words, in vectors of
// READ words and then of WRITE words.

// Word i of a walk through the tile lies at the sum, over the walk's levels, of i / period * jump.
typedef struct {
    long jump;        // in global memory, in bytes
    int staged_jump;  // in local memory, in words
    uint multiplier, shift;  // i / period is i * multiplier >> shift; the first period is 1
    uint padding;
} Level;

typedef struct {
    GridAxis grid[GRID_RANK];
    Level reading[READ_LEVELS], writing[WRITE_LEVELS];
    uint words;
    uint gap_shift;  // a gap after every 2^gap_shift words spreads a column over the memory banks
} Plan;

typedef union { READ_TYPE vector; WORD words[READ]; } Read;
typedef union { WRITE_TYPE vector; WORD words[WRITE]; } Write;

#define PERIODS(i, levels, n) (n ? (i) * levels[n].multiplier >> levels[n].shift : (i))
#define WITH_GAPS(i) (((i) >> plan.gap_shift) * GAP + (i))

kernel void gather_gpu(global const uchar *restrict source, long offset,
                       global uchar *restrict target, Plan plan)
{
    local WORD staged[STAGED_WORDS];
    long2 corner = 0;
    uint tile = get_group_id(0);
    UNROLLED(i, GRID_RANK) tile = place(tile, plan.grid[i], &corner);
    source += corner.x * (long)sizeof(WORD) + offset;
    target += corner.y * (long)sizeof(WORD);

    // All loads start before any is used. Items past the tile's end repeat its last vector.
    const uint item = get_local_id(0), items = get_local_size(0);
    Read read[PER_ITEM / READ];
    UNROLLED(k, PER_ITEM / READ) {
        uint i = min((item + k * items) * READ, plan.words - READ);
        INDEX from = 0;
        UNROLLED(n, READ_LEVELS) from += PERIODS(i, plan.reading, n) * (INDEX)plan.reading[n].jump;
        read[k].vector = *(global const READ_TYPE *)(source + from);
    }
    UNROLLED(k, PER_ITEM / READ) {
        uint i = (item + k * items) * READ;
        UNROLLED(j, READ) staged[WITH_GAPS(i) + j] = read[k].words[j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLLED(k, PER_ITEM / WRITE) {
        uint i = min((item + k * items) * WRITE, plan.words - WRITE);
        Write write;
        UNROLLED(j, WRITE) {
            uint slot = 0;
            UNROLLED(n, WRITE_LEVELS)
                slot += PERIODS(i + j, plan.writing, n) * plan.writing[n].staged_jump;
            write.words[j] = staged[WITH_GAPS(slot)];
        }
        INDEX to = 0;
        UNROLLED(n, WRITE_LEVELS) to += PERIODS(i, plan.writing, n) * (INDEX)plan.writing[n].jump;
        *(global WRITE_TYPE *)(target + to) = write.vector;
    }
}
