void main() {
    uint around = neighbours[own_cell()];
    board[own_cell()] = uint(around == 3 || (around == 2 && board[own_cell()] == 1));
}
