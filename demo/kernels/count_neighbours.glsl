void main() {
    uvec2 corner = gl_GlobalInvocationID.xy + side - 1;
    uint alive = 0;
    for (uint i = 0; i < 9; i++) alive += board[cell(corner + uvec2(i % 3, i / 3))];
    neighbours[own_cell()] = alive - board[own_cell()];
}
