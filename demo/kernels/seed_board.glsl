void main() {
    uint noise = own_cell() * 0x9e3779b9u;
    noise = (noise ^ (noise >> 15)) * 0x85ebca6bu;
    board[own_cell()] = noise >> 31;
}
