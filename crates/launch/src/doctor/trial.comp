#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Word { uint word; };

void main() { word += 1; }
