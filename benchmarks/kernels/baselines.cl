// What the kernels are measured against. Each takes its number of work items first.

#define ITEM(i) uint i = get_global_id(0); if (i >= items) return

kernel void copy(uint items, global const uint4 *restrict source, global uint4 *restrict target)
{
    ITEM(i);
    target[i] = source[i];
}

kernel void fill(uint items, global float4 *target)
{
    ITEM(i);
    target[i] = 0.1f;
}

// An axis is its length in the result and its stride in the source.
#define PER_ELEMENT(name, T) \
    kernel void name(uint items, global const T *source, global T *target, \
                     int rank, global const uint2 *axes) \
    { \
        ITEM(i); \
        uint rest = i, from = 0; \
        for (int n = rank - 1; n >= 0; n--) { \
            from += rest % axes[n].x * axes[n].y; \
            rest /= axes[n].x; \
        } \
        target[i] = source[from]; \
    }
PER_ELEMENT(per_element_2, ushort)
PER_ELEMENT(per_element_4, uint)

// Priors on cells of 8 pixels.
kernel void per_cell(uint items, global float4 *target, int columns, int boxes,
                     global const float2 *sizes)
{
    ITEM(cell);
    float2 centre = 8 * ((float2)(cell % columns, cell / columns) + 0.5f);
    float2 image = 8 * (float2)(columns, items / columns);
    for (int n = 0; n < boxes; n++) {
        target[cell * boxes + n] = (float4)(centre - sizes[n] / 2, centre + sizes[n] / 2) / image.xyxy;
        target[(items + cell) * boxes + n] = 0.1f;
    }
}
