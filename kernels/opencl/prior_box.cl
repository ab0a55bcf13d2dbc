// One work item writes one prior: its corners, and its variances in the second half of the result.

#pragma OPENCL FP_CONTRACT OFF  // a fused multiply-add would round differently from NumPy

typedef struct {
    float4 variance;
    float2 step, image;
    Divisor boxes_per_cell, columns;
    uint total, clip;
} Parameters;

// A box is its centre in cells (x, y), then its size in pixels (z, w).
kernel void prior_box(global float4 *restrict result, global const float4 *restrict boxes,
                      Parameters given)
{
    uint prior = get_global_id(0);
    if (prior >= given.total)
        return;
    uint cell = divide(prior, given.boxes_per_cell), row = divide(cell, given.columns);
    float4 box = boxes[prior - cell * given.boxes_per_cell.value];
    float2 centre = ((float2)(cell - row * given.columns.value, row) + box.xy) * given.step;
    float4 corners = (float4)(centre - box.zw * 0.5f, centre + box.zw * 0.5f) / given.image.xyxy;
    result[prior] = given.clip ? clamp(corners, 0.0f, 1.0f) : corners;
    result[given.total + prior] = given.variance;
}
