// One work item writes one prior: its corners, and its variances in the second half of the result.

#pragma OPENCL FP_CONTRACT OFF  // a fused multiply-add would round differently from NumPy

typedef struct {
    float4 variance;
    float2 step, image;
    Divisor boxes_per_cell, columns;
    uint total, clip;
} Plan;

// A box is its centre in cells (x, y), then its size in pixels (z, w).
kernel void prior_box(global float4 *restrict result, global const float4 *restrict boxes, Plan plan)
{
    uint prior = get_global_id(0);
    if (prior >= plan.total)
        return;
    uint cell = divide(prior, plan.boxes_per_cell), row = divide(cell, plan.columns);
    float4 box = boxes[prior - cell * plan.boxes_per_cell.value];
    float2 centre = ((float2)(cell - row * plan.columns.value, row) + box.xy) * plan.step;
    float4 corners = (float4)(centre - box.zw * 0.5f, centre + box.zw * 0.5f) / plan.image.xyxy;
    result[prior] = plan.clip ? clamp(corners, 0.0f, 1.0f) : corners;
    result[plan.total + prior] = plan.variance;
}
