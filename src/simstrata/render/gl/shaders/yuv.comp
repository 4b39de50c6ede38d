// Planar 4:2:0, BT.601, limited range, and the counts of levels. One thread has 8 by 2 pixels.
#include pixels
layout(std430, binding = 11) readonly buffer Colors { uint colors[]; };
layout(std430, binding = 12) buffer Results { uint results[]; };

uniform int start, width, spacing;  // The counts come first, and then the three planes.

const vec3 WEIGHTS = vec3(0.299, 0.587, 0.114);

void main() {
    ivec2 corner = window.xy + ivec2(gl_GlobalInvocationID.xy) * ivec2(8, 2);
    if (!is_inside(corner)) return;
    int luma_start = start + 768, area = window.z * window.w;
    uint bluer = 0u, redder = 0u, lumas[4] = uint[](0u, 0u, 0u, 0u);
    for (int square = 0; square < 4; square++) {
        vec3 mean = vec3(0);
        for (int i = 0; i < 4; i++) {
            ivec2 step = ivec2(2 * square + (i & 1), i >> 1), pixel = corner + step;
            vec3 color = levels_of(colors[in_window(pixel)]);
            lumas[2 * step.y + (step.x >> 2)] |= uint(16.5 + dot(color, WEIGHTS) * (219.0 / 255.0)) << 8 * (step.x & 3);
            mean += color / 4.0;
            for (int c = 0; c < 3 && pixel.x < width && pixel % spacing == ivec2(0); c++) {
                if (color[c] > 0.0) atomicAdd(results[start + 256 * c + int(color[c])], 1u);
            }
        }
        vec2 chroma = 128.5 + (mean.br - dot(mean, WEIGHTS)) * (224.0 / 255.0) / (2.0 - 2.0 * WEIGHTS.br);
        bluer |= uint(chroma.x) << 8 * square;
        redder |= uint(chroma.y) << 8 * square;
    }
    for (int i = 0; i < 4; i++) results[luma_start + in_window(corner + ivec2(0, i >> 1)) / 4 + (i & 1)] = lumas[i];
    int at = luma_start + area / 4 + int(gl_GlobalInvocationID.y) * window.z / 8 + int(gl_GlobalInvocationID.x);
    results[at] = bluer;
    results[at + area / 16] = redder;
}
