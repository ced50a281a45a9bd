#version 450

layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Constants { uint side; uint generation; };
layout(binding = 0) buffer Board { uint board[]; };
layout(binding = 1) buffer Neighbours { uint neighbours[]; };
layout(binding = 2) buffer Populations { uint populations[]; };

// The board is a torus.
uint cell(uvec2 at) { return at.y % side * side + at.x % side; }
uint own_cell() { return cell(gl_GlobalInvocationID.xy); }
