[[vk::binding(0)]] RWStructuredBuffer<uint> words;

[numthreads(1, 1, 1)]
void main() { words[0] += 1; }
