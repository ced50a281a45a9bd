#version 450
// A 3 x 3 convolution with zeros around the image, and then ReLU.
// --groups 4,3 --input 19x29xf32=random --input 9xf32=random --input 19x29xf32
const int HEIGHT = 19, WIDTH = 29;
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) readonly buffer Image { float image[]; };
layout(binding = 1) readonly buffer Weights { float weights[]; };
layout(binding = 2) writeonly buffer Result { float result[]; };

#if defined(BY_COLUMNS)
float pixel(ivec2 at) {
    bool is_inside = at.x >= 0 && at.x < WIDTH && at.y >= 0 && at.y < HEIGHT;
    return is_inside ? image[at.y * WIDTH + at.x] : 0.0;
}
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x >= WIDTH || at.y >= HEIGHT) return;
    float sum = 0.0;
    for (int k = 0; k < 3; k++) {
        ivec2 top = at + ivec2(k - 1, -1);
        vec3 column = vec3(pixel(top), pixel(top + ivec2(0, 1)), pixel(top + ivec2(0, 2)));
        sum += dot(column, vec3(weights[k], weights[k + 3], weights[k + 6]));
    }
    result[at.y * WIDTH + at.x] = max(0.0, sum);
}
#elif defined(SHARED_TILE)
shared float tile[100];
void main() {
    ivec2 corner = ivec2(gl_WorkGroupID.xy) * 8 - 1;
    for (int i = int(gl_LocalInvocationIndex); i < 100; i += 64) {
        ivec2 from = corner + ivec2(i % 10, i / 10);
        bool is_inside = from.x >= 0 && from.x < WIDTH && from.y >= 0 && from.y < HEIGHT;
        tile[i] = is_inside ? image[from.y * WIDTH + from.x] : 0.0;
    }
    barrier();
    ivec2 t = ivec2(gl_LocalInvocationID.xy);
    float sum = 0.0;
    for (int k = 0; k < 9; k++) sum = fma(tile[(t.y + k / 3) * 10 + t.x + k % 3], weights[k], sum);
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x < WIDTH && at.y < HEIGHT) result[at.y * WIDTH + at.x] = max(sum, 0.0);
}
#else
void main() {
    int column = int(gl_GlobalInvocationID.x);
    int row = int(gl_GlobalInvocationID.y);
    if (column >= WIDTH || row >= HEIGHT) return;
    float sum = 0.0;
    for (int dy = 0; dy < 3; dy++) {
        int r = row + dy - 1;
        if (r < 0 || r >= HEIGHT) continue;
        for (int dx = 0; dx < 3; dx++) {
            int c = column + dx - 1;
            if (c >= 0 && c < WIDTH) sum += image[r * WIDTH + c] * weights[dy * 3 + dx];
        }
    }
    result[row * WIDTH + column] = max(sum, 0.0);
}
#endif
