kernel void trial(global uint *squares)
{
    uint i = get_global_id(0);
    squares[i] = i * i;
}
